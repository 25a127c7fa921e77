"""Reads the table to evaluate, and warns if it has too few rows to judge by."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from hushtally_core.errors import InputError
from hushtally_core.limits import require
from hushtally_curator.columns import Floats
from hushtally_curator.schema import Schema
from hushtally_evaluation.layout import Layout
from hushtally_federated.rows import Task, read_rows

MIN_ROWS = 25  # The fewest rows in one release.
MAX_COLUMNS = 100

_RARE = 20  # Warn if a release has fewer rows of some class than this.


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
