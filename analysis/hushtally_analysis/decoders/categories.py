"""Decodes randomised response and unary encoding.

Of n reports, a slot with share f expects n·(q + f·(p - q)) counts. Solving for f gives an unbiased
estimate. The events are taken as given, so the only variance is the noise's:
(f·p(1 - p) + (1 - f)·q(1 - q)) / (n·(p - q)²).
"""

from collections.abc import Sequence

import numpy as np

from hushtally.mechanisms.randomiser import CategoryRandomiser
from hushtally.mechanisms.thresholds import SCALE
from hushtally_analysis.decoders.decoder import Decoded, Decoder
from hushtally_collector.counting import Counts, total


def _decode(randomiser: CategoryRandomiser, counts: Counts, _: Sequence[str]) -> Decoded:
    hits = counts[0, 1:] if randomiser.layout.bits else counts[:, 0]
    reports, (p, q) = total(counts), randomiser.rates
    if_true, if_false = (rate * (SCALE - rate) / (reports * (p - q) ** 2) for rate in (p, q))
    return Decoded(
        randomiser.categories,
        raw=(hits / reports - q / SCALE) * (SCALE / (p - q)),
        variance=np.full(len(hits), if_false),
        slope=np.full(len(hits), if_true - if_false),
        complete=True,
    )


def _support(randomiser: CategoryRandomiser, slot: int) -> list[tuple[int, int]]:
    return [(0, 1 + slot) if randomiser.layout.bits else (slot, 0)]


CATEGORIES = Decoder(_decode, _support)
