"""Results go to standard output, and warnings to standard error."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from hushtally_files.output import as_csv, printable


def show(form: str, data: Any, table: str, rows: Sequence[Any] = (), columns: str = "") -> None:
    """Print `data` as JSON, the named attributes of `rows` as CSV, or `table` as it is."""
    if form == "json":
        print(json.dumps(data, indent=2, allow_nan=False, default=dataclasses.asdict))
    elif form == "csv":
        print(as_csv(columns.split(), pick(rows, columns)), end="")
    else:
        print(table)


def pick(rows: Iterable[Any], columns: str) -> list[list[Any]]:
    return [[getattr(row, name) for name in columns.split()] for row in rows]


def epsilon(value: float | None) -> str | None:
    """Rounded up, so that what is printed is still a bound."""
    return None if value is None else f"{math.ceil(round(value * 1000, 9)) / 1000:.12g}"


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)
