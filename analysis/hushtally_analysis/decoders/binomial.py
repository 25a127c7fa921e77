"""Binomial tests of counts whose probabilities have a known floor and ceiling."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from hushtally_analysis.decoders.decoder import Floats, Oddity


def binomial_tails(
    hits: Floats, trials: ArrayLike, low: ArrayLike, high: ArrayLike
) -> tuple[Floats, Floats]:
    """The chances of so few hits at the rate `low`, and of so many at the rate `high`."""
    misses, low, high = np.asarray(trials) - hits, np.clip(low, 0, 1), np.clip(high, 0, 1)
    few = np.where(misses > 0, betainc(np.maximum(misses, 1), hits + 1, 1 - low), 1)
    return few, np.where(hits > 0, betainc(np.maximum(hits, 1), misses + 1, high), 1)


def outside(hits: Floats, low: ArrayLike, high: ArrayLike) -> list[Oddity]:
    """Tests that each symbol's count fits a probability from `low` to `high`."""
    few, many = binomial_tails(hits, hits.sum(), low, high)
    return [
        Oddity(len(hits) * few.min(), "a report is rarer than any true values could make it"),
        Oddity(len(hits) * many.min(), "a report is commoner than any true values could make it"),
    ]
