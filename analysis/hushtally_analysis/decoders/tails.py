"""Tail probabilities that stay right where counts are small, and the tests built on them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, gammainc, ndtr

from hushtally_analysis.decoders.decoder import Floats, Oddity


def chance_of(excess: ArrayLike, variance: ArrayLike, step: ArrayLike) -> Floats:
    """The chance that noise of this `variance`, in jumps of at most `step`, reaches `excess`.

    It is the tail of the Poisson law with that variance and step. No sum of independent bits is
    more skewed. The normal law would give far too small a chance to one count in an empty slot.
    """
    excess, variance, step = np.broadcast_arrays(excess, np.maximum(variance, 1e-300), step)
    with np.errstate(all="ignore"):
        jumps = variance / step**2
        skewed = gammainc(jumps + np.maximum(excess, 0) / step, jumps)
        chances = np.where(jumps < 1e9, skewed, ndtr(-excess / np.sqrt(variance)))
    return np.where(excess > 0, chances, 1.0)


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
