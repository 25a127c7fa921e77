"""The columns of the evaluated table: their roles, and the bins that queries and attacks count."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushtally_curator.columns import Codes, Floats
from hushtally_curator.schema import Field
from hushtally_federated.rows import Task

_DEFAULT_BINS = 8  # For a range that declares no bins of its own.


@dataclass(frozen=True)
class Layout:
    """The columns are the inputs and then the label. `sensitive` and `quasi` are their indices."""

    task: Task
    sensitive: int
    quasi: tuple[int, ...]

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (*self.task.inputs, self.task.label)

    @cached_property
    def values(self) -> list[Floats]:
        """For each column, a typical value of each bin. An input's last bin is for empty cells."""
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
        """For each input column, a table of the number of rows in each bin and class."""
        classes = len(self.task.classes)
        return [
            np.bincount(column * classes + bins[:, -1], minlength=len(values) * classes)
            .reshape(-1, classes)
            .astype(float)
            for column, values in zip(bins.T[:-1], self.values, strict=False)
        ]

    def canaries(self, count: int, rng: np.random.Generator) -> Floats:
        """Rows of uniformly random values. A model can predict their labels only by memorising."""
        columns = [
            rng.uniform(*f.range, count) if f.range else rng.choice(len(f.categories), count)
            for f in self.fields
        ]
        return np.column_stack(columns).astype(float)


def edges_of(field: Field) -> Floats:
    assert field.range
    (low, high), inner = field.range, field.inner_bins
    return np.array([low, *inner, high]) if inner else np.linspace(low, high, _DEFAULT_BINS + 1)
