"""The yes-or-no tests that a tree may ask. They come from the dataset file alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from hushtally_curator.columns import Floats
from hushtally_curator.schema import Field

_STEPS = 40
_MOST_FOR_RUNS = 30  # categories


@dataclass(frozen=True)
class Split:
    """An empty or unlisted cell always answers no."""

    column: int
    above: float | None = None
    among: tuple[int, ...] = ()

    def holds(self, cells: Floats) -> NDArray[np.bool_]:
        column = cells[:, self.column]
        return np.isin(column, self.among) if self.above is None else column > self.above


def candidates(inputs: Sequence[Field]) -> list[Split]:
    found = []
    for column, field in enumerate(inputs):
        if field.range:
            found += [Split(column, above) for above in _thresholds(*field.range, field.bins)]
            continue
        size = len(field.categories)
        found += [Split(column, among=(slot,)) for slot in range(size)]
        # Categories may be listed in an order, as grades are.
        for cut in range(2, size - 1) if size <= _MOST_FOR_RUNS else ():
            shorter = range(cut) if 2 * cut <= size else range(cut, size)
            found.append(Split(column, among=tuple(shorter)))
    return found


def _thresholds(low: float, high: float, bins: Sequence[float]) -> list[float]:
    """Round steps, or the owner's edges. The low end is one, since it may mean "none"."""
    if bins:  # a bin holds its lower edge
        return [math.nextafter(edge, -math.inf) for edge in bins if low < edge <= high] or [low]
    least = Decimal(high - low) / _STEPS
    step = next(s for n in (1, 2, 5, 10) if (s := Decimal(n).scaleb(least.adjusted())) >= least)
    first, last = (math.floor(Decimal(repr(each)) / step) for each in (low, high))
    steps = (float(step * n) for n in range(first, last + 1))
    return sorted({low, *(each for each in steps if low < each < high)})
