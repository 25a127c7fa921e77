"""Finds the common strings in `discover`'s reports, with no list.

A point's score is its rank among its group's points, as a standard normal. A prefix that no device
had is hashed to a point at random, so its scores are independent standard normals, whatever the
data, ε and number of reports.

The search grows prefixes a byte at a time, and keeps those with the best recent scores and the
likeliest spelling. Each prefix that it keeps is then tested as a whole string, on the later groups
alone. The test allows for the most prefixes that the search can keep, so the chance of showing any
string that no device had is under FALSE_STRING.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata

from hushtally_analysis.decoders import byte_prior, pgr
from hushtally_analysis.decoders.decoder import Floats
from hushtally_analysis.decoders.plane_sums import Indices
from hushtally_core.kinds.strings import UnknownStrings
from hushtally_core.mechanisms.discover import END, UNFIT, Discover
from hushtally_core.values import OTHER
from hushtally_store.counting import Counts

FALSE_STRING = 0.01
BEAM = 4000  # the search keeps this many prefixes of each length

# The fraction of a prefix's score that its extensions inherit. At 1, the false extensions of a very
# common prefix would crowd out the true extensions of rarer ones.
_MEMORY = 0.7

# Turns a log of odds into a score: about one over the score of a prefix that is barely findable.
_ODDS_WEIGHT = 0.35

_ANSWERS: dict[object, list[str]] = {}
_MOST_ANSWERS = 100


def hashes(discover: Discover, prefixes: Sequence[bytes]) -> Indices:
    """A row for each prefix: in each group, the point that its next byte is added to."""
    size = 4 * discover.groups
    joined = b"".join([hashlib.shake_128(prefix).digest(size) for prefix in prefixes])
    return np.frombuffer(joined, "<u4").reshape(len(prefixes), discover.groups).astype(np.intp)


def whole(discover: Discover, strings: Sequence[bytes]) -> tuple[Indices, NDArray[np.bool_]]:
    """Each string's point in each group, and whether that group was asked about all of it."""
    lengths = np.array([len(string) for string in strings], np.intp)
    points = (hashes(discover, strings) + END[0]) % discover.geometry.points
    return points, np.arange(discover.groups) >= lengths[:, None]


def common_strings(kind: UnknownStrings, counts: Counts, risk: float = FALSE_STRING) -> list[str]:
    """Searches the counts. Answers are cached, since a dashboard asks about the same ones often."""
    key = kind, hashlib.sha256(counts.tobytes()).digest(), risk
    if (found := _ANSWERS.get(key)) is None:
        if len(_ANSWERS) >= _MOST_ANSWERS:
            _ANSWERS.clear()
        found = _ANSWERS[key] = _search(kind, counts, risk)
    return list(found)


def _search(kind: UnknownStrings, counts: Counts, risk: float) -> list[str]:
    discover = kind.randomiser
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
    prefixes, states, carried = [b""], np.array([byte_prior.START]), np.zeros(1)
    bonus = (_ODDS_WEIGHT * byte_prior.LOG_ODDS).astype(np.float32)
    for group in range(discover.max_bytes):
        points = (hashes(discover, prefixes)[:, group, None] + np.arange(256)) % scores.shape[1]
        grown = _MEMORY * carried[:, None] + scores[group][points] + bonus[states]
        flat = grown.reshape(-1)
        best = np.argpartition(-flat, min(BEAM, len(flat)) - 1)[:BEAM]
        parents, last = np.divmod(best[np.isfinite(flat[best])], 256)
        prefixes = [
            prefixes[p] + b"%c" % b for p, b in zip(parents.tolist(), last.tolist(), strict=True)
        ]
        states, carried = byte_prior.NEXT[states[parents], last], grown[parents, last]
        for string in significant(
            [prefixes[at] for at in np.flatnonzero(states <= byte_prior.START)]
        ):
            text = string.decode(errors="replace")
            if kind.encode(text) == string:  # otherwise no honest device could have had it
                found.append(text)
    return found
