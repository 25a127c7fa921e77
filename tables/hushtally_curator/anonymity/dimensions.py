"""The kinds of quasi-identifier: where each can be cut, what a class loses, and what it shows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hushtally_core.errors import InputError
from hushtally_core.textfile import normal
from hushtally_curator.anonymity.runs import Runs
from hushtally_curator.columns import Codes, Column, Floats

ANY = "*"
MOST_LISTED = 100  # values in a cell; more are shown as ANY
EMPTY = "(empty)"


class Dimension(ABC):
    codes: Codes
    values: int

    def runs(self, rows: Codes, classes: Codes, count: int) -> Runs:
        """In the order that cuts follow: a cut parts a class's first entries from the rest."""
        return Runs.of(classes, count, self.codes[rows], self.values)

    @abstractmethod
    def loss(self, runs: Runs, first: Codes, last: Codes) -> Floats:
        """From 0 to 1, for a class with the entries from `first` to `last`."""

    @abstractmethod
    def labels(self, runs: Runs) -> list[str]:
        """What each class shows."""


class Interval(Dimension):
    """Numbers or dates. A class that mixes them with empty cells loses everything."""

    def __init__(self, column: Column, numbers: Floats) -> None:
        self.codes, self.values, self._texts = column.codes, len(column.texts), column.texts
        halves = numbers / 2  # so that their span cannot overflow
        span = np.nanmax(halves) - halves[0]
        self._places = np.nan_to_num((halves - halves[0]) / (span or 1), nan=2)

    def loss(self, runs: Runs, first: Codes, last: Codes) -> Floats:
        places = self._places[runs.code]
        return np.asarray(np.minimum(places[last] - places[first], 1))

    def labels(self, runs: Runs) -> list[str]:
        texts, codes = self._texts, list[int](runs.code.tolist())

        def label(first: int, last: int) -> str:
            if first == last:
                return texts[codes[first]]
            if not texts[codes[last]]:
                return f"{label(first, last - 1)} or {EMPTY}"
            return f"[{texts[codes[first]]}, {texts[codes[last]]}]"

        return list(map(label, runs.first.tolist(), runs.last.tolist()))


class Choice(Dimension):
    """Categories with no order. Cuts part a class's commoner values from its rarer ones."""

    def __init__(self, column: Column) -> None:
        self.codes, self.values, self._texts = column.codes, len(column.texts), column.texts

    def runs(self, rows: Codes, classes: Codes, count: int) -> Runs:
        runs = super().runs(rows, classes, count)
        order = np.argsort(runs.owner * (len(rows) + 1) - runs.size, kind="stable")
        return replace(runs, code=runs.code[order], size=runs.size[order])

    def loss(self, runs: Runs, first: Codes, last: Codes) -> Floats:
        held = last - first + 1
        return np.where(held > MOST_LISTED, 1, (held > 1) * held / self.values)

    def labels(self, runs: Runs) -> list[str]:
        texts, codes = self._texts, list[int](runs.code.tolist())

        def label(first: int, last: int) -> str:
            if first == last:
                return texts[codes[first]]
            if last - first + 1 >= min(self.values, MOST_LISTED + 1):
                return ANY
            # Sorted, since the order of the runs would tell which value is commoner.
            held = sorted(codes[first : last + 1])
            return "{" + ", ".join(texts[code] or EMPTY for code in held) + "}"

        return list(map(label, runs.first.tolist(), runs.last.tolist()))


class Tree(Dimension):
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
            pairs = zip(self._paths, self._paths[1:], strict=False)
            groups = np.cumsum([0, *(a[:depth] != b[:depth] for a, b in pairs)])
            runs = flat.runs(some_row, groups, int(groups[-1]) + 1)
            self._groups.append(groups)
            self._losses.append(flat.loss(runs, runs.first, runs.last)[groups])

    def _depths(self, one: Codes, other: Codes) -> Codes:
        """Of the lowest group that holds both."""
        return np.asarray(sum(groups[one] == groups[other] for groups in self._groups) - 1)

    def loss(self, runs: Runs, first: Codes, last: Codes) -> Floats:
        one = runs.code[first]
        return np.asarray(np.array(self._losses)[self._depths(one, runs.code[last]), one])

    def labels(self, runs: Runs) -> list[str]:
        one = runs.code[runs.first]
        depths = self._depths(one, runs.code[runs.last])
        return [self._paths[code][depth] for code, depth in zip(one, depths, strict=True)]
