"""Noise for many counts that one basket may all change at once.

This is the K-norm mechanism for the maximum norm (Hardt and Talwar, 2010), on integers. With d
counts and x = e^(-ε / TICKS), draw a radius R with probability proportional to (2R + 1)^d × x^R,
then a point uniformly from the cube of that radius. A point z then has probability proportional to
x^max|z|, so moving every coordinate by up to TICKS changes that probability by at most e^ε times.

A basket adds 1 to an itemset's count if it contains the itemset, and −1 if not. It also adds 1 to
the number of baskets. The mean of those two counts is the support, and has about 0.3 times the
error that Laplace noise on each support would have.
"""

import math
import secrets
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from hushtally_curator.columns import Floats
from hushtally_curator.noise import TICKS, laplace


def noisy_supports(supports: NDArray[np.int64], baskets: int, epsilon: Fraction) -> Floats:
    """Returns the noisy number of baskets, followed by the noisy supports."""
    true = [baskets, *(2 * supports - baskets).tolist()]
    radius = _radius(len(true), epsilon)
    ticks = [each * TICKS + secrets.randbelow(2 * radius + 1) - radius for each in true]
    return np.array([ticks[0] / TICKS, *((each + ticks[0]) / (2 * TICKS) for each in ticks[1:])])


def deviation(count: int, epsilon: float) -> float:
    """The standard deviation of one site's noise in each of `count` supports."""
    return math.sqrt((count + 2) * (count + 3) / 6) / epsilon


def _radius(size: int, epsilon: Fraction) -> int:
    """Draws R by rejection sampling, which nearly always accepts its first proposal.

    A proposal is a sum of d + 1 geometric draws, with probability ∝ (R + 1)…(R + d) × x^R.
    """
    while True:
        # A discrete Laplace draw that is not negative is geometric.
        draws = laplace(epsilon, 1).in_ticks(np.zeros(3 * size + 40, np.int64))
        geometric = [each for each in draws if each >= 0][: size + 1]
        radius = sum(geometric)
        whole = math.prod(2 * (radius + step) for step in range(1, size + 1))
        if len(geometric) > size and secrets.randbelow(whole) < (2 * radius + 1) ** size:
            return radius
