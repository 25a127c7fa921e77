"""Noise from OpenDP's samplers, which work on exact integers and use a secure generator.

Sums are kept in ticks, and one row adds at most TICKS to all of an aggregate's sums together.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
import opendp.prelude as dp
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

from hushtally_core.errors import HushtallyError
from hushtally_curator.columns import Floats

TICKS = 2**30
MECHANISMS = ("laplace", "gaussian")

# Far more than floating point can get wrong, or than a lattice of ticks differs from the real line.
_MARGIN = 1 + 1e-7

dp.enable_features("contrib")
_dp: Any = dp
_INTEGERS = _dp.vector_domain(_dp.atom_domain(T="i64"))


@dataclass(frozen=True)
class Additive:
    gaussian: bool
    scale: float  # in rows: Laplace's b, or the Gaussian's σ

    @property
    def deviation(self) -> float:
        return self.scale * (1 if self.gaussian else math.sqrt(2))

    @property
    def mean_size(self) -> float:
        return self.scale * (math.sqrt(2 / math.pi) if self.gaussian else 1)

    @property
    def reach(self) -> float:
        """Of a 95% interval. For a mix of draws whose weights have length 1, it is no further."""
        return self.scale * (1.959964 if self.gaussian else math.log(20))

    def add_to(self, ticks: NDArray[np.int64]) -> Floats:
        """The noisy sums, in rows."""
        return np.asarray(np.array(self.in_ticks(ticks), float).reshape(ticks.shape) / TICKS)

    def in_ticks(self, ticks: NDArray[np.int64]) -> list[int]:
        make, distance = (
            (_dp.m.make_gaussian, _dp.l2_distance(T="f64"))
            if self.gaussian
            else (_dp.m.make_laplace, _dp.l1_distance(T="i64"))
        )
        return list(make(_INTEGERS, distance, self.scale * TICKS)(ticks.reshape(-1).tolist()))


def laplace(epsilon: Fraction, rows: int) -> Additive:
    """For an aggregate that a person's `rows` can each move by 1."""
    return Additive(False, float(rows / epsilon) * _MARGIN)


def gaussian(epsilon: Fraction, delta: Fraction, rows: int, aggregates: int) -> Additive:
    """For that many aggregates together, whose sensitivities add as the sides of a box."""
    return Additive(
        True, sigma(float(epsilon), float(delta)) * rows * math.sqrt(aggregates) * _MARGIN
    )


@lru_cache(maxsize=256)
def sigma(epsilon: float, delta: float) -> float:
    """The least σ for a sensitivity of 1, from the exact privacy curve (Balle and Wang, 2018)."""
    low, high = 1e-4, 1e12
    while high > low * (1 + 1e-10):
        middle = math.sqrt(low * high)
        near, far = 1 / (2 * middle), epsilon * middle
        needed = ndtr(near - far) - math.exp(min(epsilon + log_ndtr(-near - far), 0))
        low, high = (middle, high) if needed > delta * (1 - 1e-5) else (low, middle)
    return high


class Chooser:
    """The exponential mechanism, on integer scores that one person moves by at most `sensitivity`.

    If `monotonic`, they all move the same way, which halves the cost. With `flip`, it is the form
    called permute-and-flip (McKenna and Sheldon, 2020), which is quicker and never less accurate.
    """

    def __init__(
        self, epsilon: Fraction, sensitivity: int, *, monotonic: bool = False, flip: bool = False
    ) -> None:
        self.scale = float((1 if monotonic else 2) * sensitivity / epsilon) * _MARGIN
        # OpenDP picks the form by the measure. It states the plain one's cost as ε² / 8.
        measure = _dp.max_divergence() if flip else _dp.zero_concentrated_divergence()
        distance = _dp.linf_distance(T="i64", monotonic=monotonic)
        self._choose = _dp.m.make_noisy_max(_INTEGERS, distance, measure, self.scale)
        if self._choose.map(sensitivity) > (epsilon if flip else epsilon**2 / 8):
            raise HushtallyError("OpenDP states a larger ε than was asked. Please report this bug.")

    def __call__(self, scores: NDArray[np.int64]) -> int:
        return int(self._choose(np.ascontiguousarray(scores, np.int64)))
