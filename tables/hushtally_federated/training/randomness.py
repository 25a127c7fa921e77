"""Training's noise and sampling, from the operating system's secure generator. No seed reaches it.

An exact sampler is too slow for millions of draws. These Gaussians are doubles made from 64 or more
random bits, and every noisy value is rounded to a multiple of σ / 1024, to drop the low bits where
floating-point noise could reveal the value that it was added to.
"""

import math
import os

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from hushtally_curator.columns import Codes, Floats

_GRID = 1024


def _words(count: int) -> NDArray[np.uint64]:
    return np.frombuffer(os.urandom(8 * count), np.uint64)


def poisson_sample(size: int, rate: float) -> Codes:
    """Picks each of `size` indices independently, with probability at most `rate`."""
    if rate >= 1:
        return np.arange(size)
    return np.flatnonzero(_words(size) < np.uint64(math.floor(rate * 2**64)))


def noised(values: Floats, sigma: float) -> Floats:
    words = _words(len(values))
    # Invert only the lower half of the CDF, where doubles are dense. More bits take tails to 13σ.
    places = (words >> np.uint64(1)).astype(float)
    far = np.flatnonzero(places < 2**53)
    places[far] += (_words(len(far)) + 0.5) / 2**64
    size = ndtri(places / 2**64)
    noise = np.where(words & np.uint64(1), size, -size)
    return np.asarray(np.rint((values / sigma + noise) * _GRID) * (sigma / _GRID) + 0.0)
