"""Counts the values in all classes at once, so that no step has to loop over classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hushtally_curator.columns import Codes


@dataclass(frozen=True)
class Runs:
    """One entry for each value that a class holds, by class and then by code."""

    owner: Codes  # the class
    code: Codes
    size: Codes  # the number of the class's rows that have this value
    first: Codes  # for each class, its first entry
    last: Codes

    @classmethod
    def of(cls, classes: Codes, count: int, codes: Codes, values: int) -> Self:
        """Each of the `count` classes must have a row."""
        if count * values <= 2 * len(classes):
            sizes = np.bincount(classes * values + codes, minlength=count * values)
            sizes = sizes[keys := np.flatnonzero(sizes)]
        else:
            kind = np.int32 if count * values < 2**31 else np.int64  # sorts twice as fast
            keys = np.sort((classes * values + codes).astype(kind, copy=False))
            starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
            keys, sizes = keys[starts].astype(np.intp), np.diff(starts, append=len(keys))
        owner = keys // values
        first = np.flatnonzero(np.r_[True, owner[1:] != owner[:-1]])
        return cls(owner, keys - owner * values, sizes, first, np.r_[first[1:], len(keys)] - 1)

    def so_far(self) -> Codes:
        """The running total of `size` within each class."""
        total = self.size.cumsum()
        return np.asarray(total - (total - self.size)[self.first][self.owner])


def numbered(keys: Codes) -> tuple[Codes, int]:
    """Renumbers the distinct keys from 0. Also returns how many there are."""
    distinct, numbers = np.unique(keys, return_inverse=True)
    return numbers, len(distinct)
