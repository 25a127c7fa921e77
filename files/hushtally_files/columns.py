"""Matches the column names that a caller asks for to the ones that a table has."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from hushtally_core.errors import InputError, choices

MAX_COLUMNS = 20_000


def name_key(name: str) -> str:
    """The form in which column names are compared, ignoring case and extra spaces."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def shorten(cell: str) -> str:
    """The cell, cut to a length that fits in a one-line message."""
    return cell if len(cell) <= 60 else cell[:59] + "…"


def check_width(path: Path, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path} has {width:,} columns, over the limit of {MAX_COLUMNS:,}. "
            "Export only the columns that you need."
        )


def position(path: Path, columns: Sequence[str], name: str) -> int:
    """The index of the column `name`. An exact match beats one that differs in case or spaces."""
    found = [i for i, column in enumerate(columns) if column == name.strip()]
    if not found:
        key = name_key(name)
        found = [i for i, column in enumerate(columns) if name_key(column) == key]
    if not found:
        known = [shorten(column) for column in columns if column]
        raise InputError(f"{path} has no column {shorten(name)!r}. {choices(name, known)}")
    if len(found) > 1:
        raise InputError(
            f"{path}: columns {found[0] + 1} and {found[1] + 1} both match {shorten(name)!r}. "
            "Rename one of them."
        )
    return found[0]
