"""What every decoder provides."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushtally_store.counting import Counts

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Decoded:
    """Unbiased shares. One whose true value is f has the variance `variance + slope × f`."""

    values: Sequence[str]
    raw: Floats
    variance: Floats
    slope: Floats
    complete: bool  # whether every event has one of `values`
    step: float = 0.0  # the size of the jumps that make up an error; 0 if it is smooth
    sum_variance: float = 0.0  # of the sum of `raw`
    hidden: Floats | float = 0.0  # how far each share may be above what `raw` measures
    shared_noise: Hashable = None  # the same for versions whose errors are not independent
    selected: bool = False  # whether the values were listed for standing out
    warnings: tuple[str, ...] = ()

    def variance_at(self, shares: Floats) -> Floats:
        return np.maximum(self.variance + self.slope * np.clip(shares, 0, 1), 0)


@dataclass(frozen=True)
class Oddity:
    """A way in which counts could be wrong."""

    chance: float  # at most this often do honest devices give counts so far that way
    problem: str


@dataclass(frozen=True)
class Decoder:
    """Each function takes a randomiser first."""

    decode: Callable[[Any, Counts, Sequence[str]], Decoded]
    """From counts of at least one report, and any candidates."""

    support: Callable[[Any, Any], list[tuple[int, int]]]
    """From a cleaned value: the cells of the counts that the value raises."""

    oddities: Callable[[Any, Counts], list[Oddity]]
    """Tests that hold whatever the true values are."""

    variances: Callable[[Any, Floats, float], Floats]
    """From true shares and a number of reports: the variance that each raw share would have."""

    simulate: Callable[[Any, Sequence[str], NDArray[np.int64], np.random.Generator], Counts]
    """From values and how often each occurred: counts drawn as if from that many devices."""
