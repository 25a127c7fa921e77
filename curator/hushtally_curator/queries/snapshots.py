"""The copy of the table that queries run on.

Each cell is read on its own, by the dataset file alone. So adding a row can change no other row,
and no value can cause an error. A file that is not a table can, and only the owner sees that.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from hushtally.errors import HushtallyError
from hushtally.mechanisms.randomiser import OTHER
from hushtally.textfile import normal
from hushtally_curator.columns import as_text, is_missing, is_unanswered, names_in
from hushtally_curator.frames import read_frame
from hushtally_curator.queries.schema import Field, Schema
from hushtally_curator.shuffling import secret_order
from hushtally_files.numbers import read_number

Connection = duckdb.DuckDBPyConnection

UNLISTED = -1

_SEALED: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # These skip work by a column's true extremes, which the time taken would then give away.
    "disabled_optimizers": "statistics_propagation,filter_pushdown",
}


@dataclass(frozen=True)
class Reading:
    column: str
    empty: int
    unreadable: int
    """Not a number, and so taken as empty; or not among the categories, and so in no group."""
    clamped: int
    example: str | None
    """The commonest unreadable cell."""


@dataclass(frozen=True)
class Refreshed:
    """How the table was read. These are true counts, for the owner only."""

    rows: int
    left_out: int
    """Past a person's `max_rows`, or with no person."""
    columns: tuple[Reading, ...]
    warnings: tuple[str, ...]


def take(schema: Schema, path: Path) -> Refreshed:
    names = [field.name for field in schema.fields]
    frame = read_frame(schema.source, expect=(*names, *filter(None, [schema.person])), empty=True)
    people = np.arange(len(frame))
    kept = np.ones(len(frame), bool)
    if schema.person and len(frame):
        column = as_text(frame, names_in(frame, schema.person)[0])
        # At random, so that a person's first rows are not favoured.
        order = secret_order(len(frame))
        turns = pd.Series(column.codes[order]).groupby(column.codes[order]).cumcount()
        people, kept[order] = column.codes, turns.to_numpy() < schema.max_rows
        kept &= np.array([not is_unanswered(text) for text in column.texts])[column.codes]
    columns, readings = {"person": people[kept]}, []
    for field in schema.fields:
        cells, reading = _cells(frame, field, schema.decimal)
        columns[field.sql] = cells[kept]
        readings.append(reading)
    casts = (
        f"CAST({f.sql} AS {'DOUBLE' if f.range else 'INTEGER'}) AS {f.sql}" for f in schema.fields
    )
    try:
        with duckdb.connect(path) as db:
            db.register("given", pd.DataFrame(columns))  # where NaN becomes NULL
            db.execute(f"CREATE TABLE data AS SELECT {', '.join(['person', *casts])} FROM given")
    except duckdb.Error:
        raise HushtallyError(f"{path} cannot be written. Check the free space.") from None
    return Refreshed(
        int(kept.sum()),
        int((~kept).sum()),
        tuple(readings),
        _warnings(schema, readings, len(frame)),
    )


def _warnings(schema: Schema, readings: list[Reading], rows: int) -> tuple[str, ...]:
    found = [
        f"{each.unreadable:,} cells of {each.column}, such as {each.example!r:.40}, are "
        + ("not numbers. Check decimal." if field.range else "not listed. Check its categories.")
        for field, each in zip(schema.fields, readings, strict=True)
        if each.unreadable > (rows - each.empty) / 20
    ]
    if not schema.fields:
        found.append("No column is declared, so only COUNT(*) can be asked. Add [columns.NAME].")
    if schema.total.delta * rows > 0.1:
        found.append(
            "delta is large enough to give whole rows away. Keep it far below 1 ÷ the rows."
        )
    return tuple(found)


def connect(path: Path) -> Connection:
    return duckdb.connect(path, read_only=True, config=_SEALED)


def _cells(frame: pd.DataFrame, field: Field, decimal: str) -> tuple[np.ndarray, Reading]:
    column = as_text(frame, names_in(frame, field.name)[0])
    slots = {value: slot for slot, value in enumerate(field.categories)}

    def read(text: str) -> float | None:
        if field.range:
            return math.nan if is_missing(text) else read_number(text, decimal)
        return slots.get(normal(text), math.nan if is_missing(text) else None)

    found = list(map(read, column.texts))
    otherwise = math.nan if field.range else slots.get(OTHER, UNLISTED)
    odd = np.array([each is None and OTHER not in slots for each in found], bool)[column.codes]
    example = column.texts[int(np.bincount(column.codes[odd]).argmax())] if odd.any() else None
    cells = np.array([otherwise if each is None else each for each in found], float)[column.codes]
    outside = (cells < field.range[0]) | (cells > field.range[1]) if field.range else odd[:0]
    empty = np.isnan(cells) & ~odd
    return cells, Reading(field.name, int(empty.sum()), int(odd.sum()), int(outside.sum()), example)
