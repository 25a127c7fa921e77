"""Tail probabilities that hold where counts are small."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammainc, ndtr


def chance_of(excess: ArrayLike, variance: ArrayLike, step: ArrayLike) -> NDArray[np.float64]:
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
