"""The kinds of quasi-identifier: how each is cut, how its loss is measured, and its labels."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hushtally_core.errors import InputError
from hushtally_core.textfile import normal
from hushtally_curator.anonymity.runs import Runs
from hushtally_curator.columns import Codes, Column, Floats

ANY = "*"
MOST_LISTED = 100  # a class with more values than this is labelled ANY
EMPTY = "(empty)"


class Dimension(ABC):
    def __init__(self, column: Column) -> None:
        self.codes, self.values, self._texts = column.codes, len(column.texts), column.texts

    def runs(self, rows: Codes, classes: Codes, count: int) -> Runs:
        """Each class's values, ordered so that a cut separates the first few from the rest."""
        return Runs.of(classes, count, self.codes[rows], self.values)

    @abstractmethod
    def loss(self, runs: Runs, first: Codes, last: Codes) -> Floats:
        """The information lost, from 0 to 1, by merging the entries from `first` to `last`."""

    def labels(self, runs: Runs) -> list[str]:
        """The text that each class shows in the released table."""
        codes, ends = runs.code.tolist(), zip(runs.first.tolist(), runs.last.tolist(), strict=True)
        return [self._label(codes[first : last + 1]) for first, last in ends]

    @abstractmethod
    def _label(self, codes: list[int]) -> str:
        """The text for one class, which holds these values."""


class Numeric(Dimension):
    """Numbers or dates. A class that mixes them with empty cells loses everything."""

    def __init__(self, column: Column, numbers: Floats) -> None:
        super().__init__(column)
        halves = numbers / 2  # so that their span cannot overflow
        span = np.nanmax(halves) - halves[0]
        self._places = np.nan_to_num((halves - halves[0]) / (span or 1), nan=2)

    def loss(self, runs: Runs, first: Codes, last: Codes) -> Floats:
        places = self._places[runs.code]
        return np.asarray(np.minimum(places[last] - places[first], 1))

    def _label(self, codes: list[int]) -> str:
        low, high = self._texts[codes[0]], self._texts[codes[-1]]
        if len(codes) == 1:
            return low
        return f"[{low}, {high}]" if high else f"{self._label(codes[:-1])} or {EMPTY}"


class Categorical(Dimension):
    """Categories with no order. A cut separates a class's common values from its rare ones."""

    def runs(self, rows: Codes, classes: Codes, count: int) -> Runs:
        runs = super().runs(rows, classes, count)
        order = np.argsort(runs.owner * (len(rows) + 1) - runs.size, kind="stable")
        return replace(runs, code=runs.code[order], size=runs.size[order])

    def loss(self, runs: Runs, first: Codes, last: Codes) -> Floats:
        held = last - first + 1
        return np.where(held > MOST_LISTED, 1, (held > 1) * held / self.values)

    def _label(self, codes: list[int]) -> str:
        if len(codes) == 1:
            return self._texts[codes[0]]
        if len(codes) >= min(self.values, MOST_LISTED + 1):
            return ANY
        # Sorted, since the order of the runs would tell which value is commoner.
        return "{" + ", ".join(self._texts[code] or EMPTY for code in sorted(codes)) + "}"


class Hierarchical(Dimension):
    """Values under a hierarchy. A class shows the lowest group that holds all of its values."""

    def __init__(
        self, column: Column, hierarchy: Mapping[str, Sequence[str]], flat: Dimension
    ) -> None:
        """`flat` is the column without a hierarchy, by which a group's loss is measured."""
        if absent := [text for text in column.texts if text and normal(text) not in hierarchy]:
            raise InputError(
                f"The hierarchy of {column.name!r} lacks {absent[0]!r:.60}"
                f"{f' and {len(absent) - 1:,} more' * (len(absent) > 1)}. Add a row for each value."
            )
        height = max(map(len, hierarchy.values()))
        paths = [(text, *hierarchy.get(normal(text), ())) for text in column.texts]
        paths = [(*path, *[ANY] * (height + 2 - len(path)))[::-1] for path in paths]
        order = sorted(range(len(paths)), key=paths.__getitem__)
        places = np.argsort(order)
        self.codes, self.values = places[column.codes], len(paths)
        self._paths = [paths[code] for code in order]
        # For each depth and value: its group there, and what that group loses.
        self._groups, self._losses = [], []
        some_row = np.unique(column.codes, return_index=True)[1][order]
        for depth in range(1, height + 3):
            groups = np.cumsum([0, *(a[:depth] != b[:depth] for a, b in pairwise(self._paths))])
            runs = flat.runs(some_row, groups, int(groups[-1]) + 1)
            self._groups.append(groups)
            self._losses.append(flat.loss(runs, runs.first, runs.last)[groups])

    def _depths(self, one: Codes, other: Codes) -> Codes:
        """The depth of the lowest group that holds both values."""
        return np.asarray(sum(groups[one] == groups[other] for groups in self._groups) - 1)

    def loss(self, runs: Runs, first: Codes, last: Codes) -> Floats:
        one = runs.code[first]
        return np.asarray(np.array(self._losses)[self._depths(one, runs.code[last]), one])

    def _label(self, codes: list[int]) -> str:
        first, last = self._paths[codes[0]], self._paths[codes[-1]]
        return os.path.commonprefix([first, last])[-1]  # noqa: RUF071 - these are not file paths
