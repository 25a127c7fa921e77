"""Noise for many counts that one basket may all raise at once.

This is the K-norm mechanism for the largest coordinate (Hardt and Talwar, 2010), on integers.
Draw a radius R with a chance in proportion to (2R + 1)^d × x^R, then a point evenly from the cube
of that radius. The point z then has a chance in proportion to x^max|z|, so moving every coordinate
by up to TICKS changes it by at most x^-TICKS, which is e^ε.

A basket adds ±1 to each count, for holding the itemset or not, and 1 to the number of baskets. Half
the sum of the two is the support, with about 0.3 times the error of Laplace noise on each count.
"""

import math
import secrets
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from hushtally_curator.columns import Floats
from hushtally_curator.noise import TICKS, laplace


def noisy_supports(supports: NDArray[np.int64], baskets: int, epsilon: Fraction) -> Floats:
    """The number of baskets, and then the supports."""
    true = [baskets, *(2 * supports - baskets).tolist()]
    radius = _radius(len(true), epsilon)
    ticks = [each * TICKS + secrets.randbelow(2 * radius + 1) - radius for each in true]
    return np.array([ticks[0] / TICKS, *((each + ticks[0]) / (2 * TICKS) for each in ticks[1:])])


def deviation(count: int, epsilon: float) -> float:
    """Of each of `count` supports, at one site."""
    return math.sqrt((count + 2) * (count + 3) / 6) / epsilon


def _radius(size: int, epsilon: Fraction) -> int:
    """A sum of d + 1 geometric draws has a chance in proportion to (R + 1)…(R + d) × x^R. Keeping
    it with the chance below leaves the one that is wanted, and nearly always keeps it.
    """
    while True:
        # A discrete Laplace draw that is not negative is geometric.
        draws = laplace(epsilon, 1).in_ticks(np.zeros(3 * size + 40, np.int64))
        geometric = [each for each in draws if each >= 0][: size + 1]
        radius = sum(geometric)
        whole = math.prod(2 * (radius + step) for step in range(1, size + 1))
        if len(geometric) > size and secrets.randbelow(whole) < (2 * radius + 1) ** size:
            return radius
