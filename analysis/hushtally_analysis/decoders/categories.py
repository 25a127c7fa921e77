"""Decodes randomised response and unary encoding.

Of n reports, a slot with share f expects n·(q + f·(p - q)) counts. Solving for f gives an unbiased
estimate. The events are taken as given, so the only variance is the noise's:
(f·p(1 - p) + (1 - f)·q(1 - q)) / (n·(p - q)²).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from hushtally_analysis.decoders.decoder import Decoded, Decoder, Floats, Oddity
from hushtally_analysis.decoders.symbols import binomial_tails
from hushtally_analysis.tails import chance_of
from hushtally_core.mechanisms.randomiser import CategoryRandomiser
from hushtally_core.mechanisms.thresholds import SCALE
from hushtally_store.counting import Counts, total, zeros


def _decode(randomiser: CategoryRandomiser, counts: Counts, _: Sequence[str]) -> Decoded:
    return from_hits(randomiser, _hits(randomiser, counts).astype(float), total(counts))


def from_hits(randomiser: CategoryRandomiser, hits: Floats, reports: int) -> Decoded:
    """`hits` is how many of the reports count toward each slot."""
    p, q = randomiser.rates
    if_false, if_true = variances(randomiser, np.array([0.0, 1.0]), reports)
    return Decoded(
        randomiser.categories,
        raw=(hits / reports - q / SCALE) * (SCALE / (p - q)),
        variance=np.full(len(hits), if_false),
        slope=np.full(len(hits), if_true - if_false),
        complete=True,
        step=SCALE / (p - q) / reports,
        sum_variance=float(if_true + (len(hits) - 1) * if_false) if randomiser.name != "rr" else 0,
    )


def _hits(randomiser: CategoryRandomiser, counts: Counts) -> Counts:
    return counts[0, 1:] if randomiser.layout.bits else counts[:, 0]


def variances(randomiser: CategoryRandomiser, shares: Floats, reports: float) -> Floats:
    p, q = randomiser.rates
    if_true, if_false = (rate * (SCALE - rate) / (p - q) ** 2 / reports for rate in (p, q))
    return shares * if_true + (1 - shares) * if_false


def _support(randomiser: CategoryRandomiser, slot: int) -> list[tuple[int, int]]:
    return [(0, 1 + slot) if randomiser.layout.bits else (slot, 0)]


def _oddities(randomiser: CategoryRandomiser, counts: Counts) -> list[Oddity]:
    hits, reports = _hits(randomiser, counts).astype(float), float(total(counts))
    slots, (p, q) = len(hits), (rate / SCALE for rate in randomiser.rates)
    few, many = binomial_tails(hits, reports, q, p)
    together = chdtrc(2 * slots, -2 * np.log(few + 1e-300).sum())  # Fisher's method
    found = [
        Oddity(slots * few.min(), "a value has fewer counts than noise alone would give it"),
        Oddity(together, "many values have fewer counts than noise alone would give them"),
        Oddity(slots * many.min(), "a value has more counts than if every event had it"),
    ]
    if randomiser.layout.bits:
        # A report has one true bit, whichever it is, so the number of set bits has a known law.
        expected, seen = p + (slots - 1) * q, hits.sum() / reports
        variance = (p * (1 - p) + (slots - 1) * q * (1 - q)) / reports
        chance = 2 * float(chance_of(abs(seen - expected) - 1e-12, variance, 1 / reports))
        problem = f"reports have {seen:.5g} bits set on average, and should have {expected:.5g}"
        found.insert(0, Oddity(chance, problem))
    return found


def _simulate(
    randomiser: CategoryRandomiser,
    _: Sequence[str],
    events: NDArray[np.int64],
    generator: np.random.Generator,
) -> Counts:
    counts, reports = zeros(randomiser.layout), int(events.sum())
    p, q = (rate / SCALE for rate in randomiser.rates)
    if randomiser.layout.bits:
        counts[0] = np.r_[
            reports, generator.binomial(events, p) + generator.binomial(reports - events, q)
        ]
    else:  # a report is the truth with probability p - q, and otherwise any slot evenly
        kept = generator.binomial(events, p - q)
        even = np.full(len(events), 1 / len(events))
        counts[:, 0] = kept + generator.multinomial(reports - kept.sum(), even)
    return counts


CATEGORIES = Decoder(_decode, _support, _oddities, variances, _simulate)
