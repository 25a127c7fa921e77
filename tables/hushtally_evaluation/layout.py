"""The table to evaluate: its columns' roles, the bins that queries and attacks count, and its rows.

Reading the rows also warns if there are too few to judge by.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hushtally_core.errors import InputError, require
from hushtally_curator.columns import Codes, Floats
from hushtally_curator.schema import Field, Schema
from hushtally_federated.rows import Task, read_rows

MIN_ROWS = 25  # The fewest rows in one release.
MAX_COLUMNS = 100

_DEFAULT_BINS = 8  # For a range that declares no bins of its own.
_RARE = 20  # Warn if a release has fewer rows of some class than this.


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


def layout_of(schema: Schema, label: str, sensitive: str, quasi: Iterable[str] | None) -> Layout:
    task = Task.of(schema, label)
    require("The number of declared columns", len(schema.fields), 2, MAX_COLUMNS)
    fields = [*task.inputs, task.label]
    secret = fields.index(schema.field(sensitive))
    if quasi is None:
        known = [place for place in range(len(task.inputs)) if place != secret]
    else:
        names = [quasi] if isinstance(quasi, str) else quasi
        known = sorted({fields.index(schema.field(name)) for name in names})
    for place, role in ((len(fields) - 1, "label"), (secret, "sensitive column")):
        if place in known:
            raise InputError(f"{fields[place].name!r} is the {role}. Take it out of --quasi.")
    if not known:
        raise InputError(
            "The quasi-identifiers must be one column or more, besides the label and the sensitive"
            " one. Declare more columns, or change --quasi."
        )
    return Layout(task, secret, tuple(known))


def cells_of(frame: pd.DataFrame, layout: Layout, schema: Schema) -> Floats:
    cells = read_rows(frame, layout.fields, schema.decimal, schema.person).cells
    for field, column in zip(layout.fields, cells.T, strict=True):
        column[:] = (
            column.clip(*field.range) if field.range else np.where(column < 0, np.nan, column)
        )
    cells = cells[~np.isnan(cells[:, [layout.sensitive, -1]]).any(axis=1)]
    if len(cells) < 4 * MIN_ROWS:
        raise InputError(
            f"Only {len(cells):,} rows have both a label and a sensitive value. Give a table with"
            f" {4 * MIN_ROWS} or more."
        )
    for place in (layout.sensitive, -1):
        if len(set(layout.bins(cells)[:, place].tolist())) < 2:
            name = layout.fields[place].name
            raise InputError(
                f"{name} is the same in every row. Choose another column, or give it bins."
            )
    return cells


def data_warnings(layout: Layout, cells: Floats, read: int, rows: int, asked: int) -> Iterator[str]:
    """`read` is the table's size, `rows` each release's, and `asked` the size the user wanted."""
    if len(cells) < read:
        yield (
            f"{read - len(cells):,} of {read:,} rows are left out. Each lacks a label or a"
            " sensitive value, or is a person's second row."
        )
    if rows < asked:
        yield f"Each release has {rows:,} rows and not {asked:,}: a quarter of those that are left."
    counts = np.bincount(cells[:, -1].astype(np.intp)) * rows / len(cells)
    if (fewest := counts[counts > 0].min()) < _RARE:
        name = layout.task.classes[counts.tolist().index(fewest)]
        yield (
            f"A release has only about {fewest:.2g} rows labelled {name!r:.60}, so a model's AUC is"
            " unsure. Use more rows, or merge rare classes."
        )
