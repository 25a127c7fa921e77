"""Noise from OpenDP's samplers, which work on exact integers and use a secure generator.

Sums are fixed-point integers, whose unit is called a tick. One row adds at most TICKS ticks to an
aggregate's sums, taken together.
"""

import math
import os
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
import opendp.prelude as dp
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

from hushtally_core.errors import HushtallyError
from hushtally_curator.columns import Codes, Floats

TICKS = 2**30
MECHANISMS = ("laplace", "gaussian")

# Widens every scale by far more than the error from floating point or from using whole ticks.
_MARGIN = 1 + 1e-7

dp.enable_features("contrib")
_dp: Any = dp
_INTEGERS = _dp.vector_domain(_dp.atom_domain(T="i64"))


@dataclass(frozen=True)
class Additive:
    """Laplace or Gaussian noise of one scale."""

    gaussian: bool
    scale: float  # in rows: Laplace's b, or the Gaussian's σ

    @property
    def mean_size(self) -> float:
        return self.scale * (math.sqrt(2 / math.pi) if self.gaussian else 1)

    @property
    def reach(self) -> float:
        """Half the width of a 95% interval. It also covers a weighted sum with unit L2 norm."""
        return self.scale * (1.959964 if self.gaussian else math.log(20))

    def add_to(self, ticks: NDArray[np.int64]) -> Floats:
        """Adds noise to sums that are in ticks, and returns them in rows."""
        return np.asarray(np.array(self.in_ticks(ticks), float).reshape(ticks.shape) / TICKS)

    def in_ticks(self, ticks: NDArray[np.int64]) -> list[int]:
        if self.gaussian:
            make, distance = _dp.m.make_gaussian, _dp.l2_distance(T="f64")
        else:
            make, distance = _dp.m.make_laplace, _dp.l1_distance(T="i64")
        return list(make(_INTEGERS, distance, self.scale * TICKS)(ticks.reshape(-1).tolist()))


def laplace(epsilon: Fraction, rows: int) -> Additive:
    """Noise for one aggregate, which each of a person's `rows` rows can change by at most 1."""
    return Additive(False, float(rows / epsilon) * _MARGIN)


def gaussian(epsilon: Fraction, delta: Fraction, rows: int, aggregates: int) -> Additive:
    """Noise for several aggregates at once. Their L2 sensitivity is rows × √aggregates."""
    sensitivity = rows * math.sqrt(aggregates)
    return Additive(True, sigma(float(epsilon), float(delta)) * sensitivity * _MARGIN)


@lru_cache(maxsize=256)
def sigma(epsilon: float, delta: float) -> float:
    """The least σ for a sensitivity of 1, from the exact privacy curve (Balle and Wang, 2018)."""
    low, high = 1e-4, 1e12
    while high > low * (1 + 1e-10):  # unlike a root finder, bisection ends on the safe side
        middle = math.sqrt(low * high)
        near, far = 1 / (2 * middle), epsilon * middle
        needed = ndtr(near - far) - math.exp(min(epsilon + log_ndtr(-near - far), 0))
        low, high = (middle, high) if needed > delta * (1 - 1e-5) else (low, middle)
    return high


class Chooser:
    """The exponential mechanism, on integer scores that one person moves by at most `sensitivity`.

    `monotonic` means that all scores move in the same direction, which halves the cost. `flip`
    selects permute-and-flip (McKenna and Sheldon, 2020), which is faster and no less accurate.
    """

    def __init__(
        self, epsilon: Fraction, sensitivity: int, *, monotonic: bool = False, flip: bool = False
    ) -> None:
        self.scale = float((1 if monotonic else 2) * sensitivity / epsilon) * _MARGIN
        # The privacy measure selects OpenDP's variant. It states the standard one's cost as ε² / 8.
        measure = _dp.max_divergence() if flip else _dp.zero_concentrated_divergence()
        distance = _dp.linf_distance(T="i64", monotonic=monotonic)
        self._choose = _dp.m.make_noisy_max(_INTEGERS, distance, measure, self.scale)
        if self._choose.map(sensitivity) > (epsilon if flip else epsilon**2 / 8):
            raise HushtallyError("OpenDP states a larger ε than was asked. Please report this bug.")

    def __call__(self, scores: NDArray[np.int64]) -> int:
        return int(self._choose(np.ascontiguousarray(scores, np.int64)))


def secret_order(size: int) -> Codes:
    """A random permutation from the operating system, so that no seed can undo the shuffle."""
    return np.argsort(np.frombuffer(os.urandom(8 * size), np.uint64))
