"""Finds the common strings in `discover`'s reports, with no list.

A point's score is its rank among its group's points, as a standard normal. A prefix that no device
had is hashed to a point at random, so its scores are independent standard normals, whatever the
data, ε and number of reports.

The search grows prefixes a byte at a time, and keeps those with the best recent scores and the
likeliest spelling. Every one
kept is then tested as a whole string, on the later groups alone. The test allows for the most that
the search can keep, so the chance of showing any string that no device had is under FALSE_STRING.
"""

import hashlib

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from hushtally_analysis import spelling
from hushtally_analysis.decoders import pgr
from hushtally_analysis.decoders.decoder import Floats
from hushtally_analysis.decoders.discover import hashes, whole
from hushtally_core.mechanisms.discover import UNFIT, Discover
from hushtally_core.mechanisms.randomiser import OTHER
from hushtally_core.mechanisms.thresholds import SCALE
from hushtally_store.counting import Counts

FALSE_STRING = 0.01
BEAM = 4000  # prefixes of each length

# The part of a prefix's score that it passes on. With all, the false children of a very common
# prefix would crowd out rarer true ones.
_MEMORY = 0.7
# The standard errors in one group at which a word of 8 letters is found about 9 times in 10.
_FINDABLE = 3.6

# Turns a log of odds into a score: about one over the score of a prefix that is barely findable.
_ODDS_WEIGHT = 0.35

_ANSWERS: dict[object, list[str]] = {}
_MOST_ANSWERS = 100


def common_strings(discover: Discover, counts: Counts, risk: float = FALSE_STRING) -> list[str]:
    """An open dashboard asks about the same counts again and again, so answers are kept."""
    key = discover, hashlib.sha256(counts.tobytes()).digest(), risk
    if (found := _ANSWERS.get(key)) is None:
        if len(_ANSWERS) >= _MOST_ANSWERS:
            _ANSWERS.clear()
        found = _ANSWERS[key] = _search(discover, counts, risk)
    return list(found)


def _search(discover: Discover, counts: Counts, risk: float) -> list[str]:
    ranks = rankdata(pgr.hits_of(discover, counts), axis=1)
    scores: Floats = ndtri((ranks - 0.5) / discover.geometry.points)
    threshold = -ndtri(risk / (BEAM * discover.max_bytes + 1))

    def significant(strings: list[bytes]) -> list[bytes]:
        points, asked = whole(discover, strings)
        evidence = (scores[np.arange(len(scores)), points] * asked).sum(axis=1)
        return [
            strings[at] for at in np.flatnonzero(evidence > threshold * np.sqrt(asked.sum(axis=1)))
        ]

    found = [OTHER] * len(significant([UNFIT]))
    prefixes, states, carried = [b""], np.array([spelling.START]), np.zeros(1)
    bonus = (_ODDS_WEIGHT * spelling.LOG_ODDS).astype(np.float32)
    for group in range(discover.max_bytes):
        points = (hashes(discover, prefixes)[:, group, None] + np.arange(256)) % scores.shape[1]
        grown = _MEMORY * carried[:, None] + scores[group][points] + bonus[states]
        flat = grown.reshape(-1)
        best = np.argpartition(-flat, min(BEAM, len(flat)) - 1)[:BEAM]
        parents, last = np.divmod(best[np.isfinite(flat[best])], 256)
        prefixes = [
            prefixes[p] + b"%c" % b for p, b in zip(parents.tolist(), last.tolist(), strict=True)
        ]
        states, carried = spelling.NEXT[states[parents], last], grown[parents, last]
        for string in significant(
            [prefixes[at] for at in np.flatnonzero(states <= spelling.START)]
        ):
            text = string.decode(errors="replace")
            if discover.clean(text) == string:  # or no honest device could have had it
                found.append(text)
    return found


def least_findable(discover: Discover, reports: float) -> float:
    """About the smallest share that the search finds."""
    p, q = (rate / SCALE for rate in discover.rates)
    size, share = reports / discover.groups, 0.0
    for _ in range(20):  # a string's own reports add to its noise
        variance = (q * (1 - q) + share * (p - q) * max(1 - 2 * q, 0) / 2) / (p - q) ** 2
        share = min(_FINDABLE * float(np.sqrt(variance / size)), 1.0)
    return share
