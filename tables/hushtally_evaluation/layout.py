"""The table under test, and its cells as a few steps each, which queries and attacks count by."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushtally_curator.columns import Codes, Floats
from hushtally_curator.schema import Field
from hushtally_federated.rows import Task

_DEFAULT_BINS = 8  # of a range with no bins


@dataclass(frozen=True)
class Layout:
    """Cells here have a column for each input, and then the label."""

    task: Task
    sensitive: int
    quasi: tuple[int, ...]

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (*self.task.inputs, self.task.label)

    @cached_property
    def values(self) -> list[Floats]:
        """For each column, a cell that stands for each step. The last step is for empty cells."""
        found = []
        for field in self.fields:
            edges = edges_of(field) if field.range else None
            own = range(len(field.categories)) if edges is None else (edges[1:] + edges[:-1]) / 2
            found.append(np.array([*own, *[np.nan] * (field != self.task.label)]))
        return found

    def bins(self, cells: Floats) -> Codes:
        columns = []
        for field, values, column in zip(self.fields, self.values, cells.T, strict=True):
            own = edges_of(field)[1:-1].searchsorted(column, "right") if field.range else column
            columns.append(np.where(np.isnan(column), len(values) - 1, own))
        return np.column_stack(columns).astype(np.intp)

    def tables(self, bins: Codes) -> list[Floats]:
        """The queries: the rows in each step of each input, by class."""
        classes = len(self.task.classes)
        return [
            np.bincount(column * classes + bins[:, -1], minlength=len(values) * classes)
            .reshape(-1, classes)
            .astype(float)
            for column, values in zip(bins.T[:-1], self.values, strict=False)
        ]

    def canaries(self, count: int, rng: np.random.Generator) -> Floats:
        """Rows of values drawn evenly, whose labels can only be remembered."""
        return np.column_stack(
            [
                rng.uniform(*f.range, count) if f.range else rng.choice(len(f.categories), count)
                for f in self.fields
            ]
        ).astype(float)


def edges_of(field: Field) -> Floats:
    assert field.range
    (low, high), inner = field.range, field.inner_bins
    return np.array([low, *inner, high]) if inner else np.linspace(low, high, _DEFAULT_BINS + 1)
