"""The copy of the table that queries run on."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd

from hushtally_core.errors import HushtallyError
from hushtally_curator.cells import Reading, misread, read_cells, rows_within
from hushtally_curator.frames import read_frame
from hushtally_curator.schema import Schema

Connection = duckdb.DuckDBPyConnection

_SEALED: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # These skip work by a column's true extremes, which the time taken would then give away.
    "disabled_optimizers": "statistics_propagation,filter_pushdown",
}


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
    frame = read_frame(schema.table, expect=(*names, *filter(None, [schema.person])), empty=True)
    people, kept = rows_within(frame, schema.person, schema.max_rows)
    columns, readings = {"person": people[kept]}, []
    for field in schema.fields:
        cells, reading = read_cells(frame, field, schema.decimal)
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
    pairs = zip(schema.fields, readings, strict=True)
    found = [problem for pair in pairs if (problem := misread(*pair, rows))]
    if not schema.fields:
        found.append("No column is declared, so only COUNT(*) can be asked. Add [columns.NAME].")
    if schema.total.delta * rows > 0.1:
        found.append(
            "delta is large enough to give whole rows away. Keep it far below 1 ÷ the rows."
        )
    return tuple(found)


def connect(path: Path) -> Connection:
    return duckdb.connect(path, read_only=True, config=_SEALED)
