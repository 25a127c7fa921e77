"""The candidate splits of a tree. They come from the public dataset file, never from the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from hushtally_curator.columns import Floats
from hushtally_curator.schema import Field

_STEPS = 40
_MOST_FOR_RUNS = 30  # Up to this many categories, runs of adjacent ones are candidates too.


@dataclass(frozen=True)
class Split:
    """Tests if a cell is `above` a number or `among` categories. Empty or unlisted cells fail."""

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
    """The declared bin edges, or else round numbers and the low end, which may mean "none"."""
    if bins:  # A bin includes its lower edge.
        return [math.nextafter(edge, -math.inf) for edge in bins if low < edge <= high] or [low]
    least = Decimal(high - low) / _STEPS
    step = next(s for n in (1, 2, 5, 10) if (s := Decimal(n).scaleb(least.adjusted())) >= least)
    first, last = (math.floor(Decimal(repr(each)) / step) for each in (low, high))
    steps = (float(step * n) for n in range(first, last + 1))
    return sorted({low, *(each for each in steps if low < each < high)})
