"""What every decoder provides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushtally_collector.counting import Counts

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Decoded:
    """Unbiased shares. One whose true value is f has the variance `variance + slope × f`."""

    values: Sequence[str]
    raw: Floats
    variance: Floats
    slope: Floats
    complete: bool  # whether every event has one of `values`
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Decoder:
    decode: Callable[[Any, Counts, Sequence[str]], Decoded]
    """From a randomiser, its counts (of at least one report) and any candidates."""

    support: Callable[[Any, Any], list[tuple[int, int]]]
    """From a randomiser and a cleaned value: the cells of the counts that the value raises."""
