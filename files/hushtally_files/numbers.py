"""Reads a column of text as numbers.

A cell such as 1,234 means one thing where the decimal mark is a point and another where it is a
comma. So the whole column is read both ways, and accepted only if that leaves one result.
"""

import math
import re
from collections.abc import Callable, Sequence

from hushtally_core.errors import InputError
from hushtally_files.columns import shorten

# Above this, a float cannot hold every whole number.
MAX_COUNT = 2**53 - 1

_TYPOGRAPHY = str.maketrans(
    {"−": "-", "’": "'", "\xa0": " ", "\u2009": " ", "\u202f": " "}
    | {chr(ord(plain) + 0xFEE0): plain for plain in "+,-.0123456789"}  # Full-width forms.
)


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    plain = rf"(\d+([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>[{group} '])\d{{3}}((?P=mark)\d{{3}})*"
    if group == ",":
        grouped += r"|[1-9]\d?(,\d\d)+,\d{3}"  # India writes 12,34,567.
    return re.compile(rf"[+-]?({plain}|({grouped})([{decimal}]\d+)?)", re.ASCII)


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def read_number(cell: str, decimal: str) -> float | None:
    """The cell as a finite number with this decimal mark, or None if it is not one."""
    if not cell.isascii():
        cell = cell.translate(_TYPOGRAPHY)
    if not _PATTERNS[decimal].fullmatch(cell):
        return None
    number = float(cell.translate(_TO_PYTHON[decimal]))
    return number if math.isfinite(number) else None


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return any(read_number(cell, decimal) is not None for decimal in _PATTERNS)


def parse_numbers(
    cells: Sequence[str], where: Callable[[int], str], *, whole: bool = False, marks: str = ".,"
) -> list[float]:
    """The cells as numbers. `where` names the cell at an index; `marks` are the decimal marks."""
    distinct = list(dict.fromkeys(cells))

    def refuse(cell: str, problem: str) -> InputError:
        shown = repr(shorten(cell)) if cell else "an empty cell"
        return InputError(f"{where(cells.index(cell))}: {shown} {problem}")

    readings: list[dict[str, float]] = []
    failed_cells: list[str] = []
    for decimal in marks:
        reading: dict[str, float] = {}
        for cell in distinct:
            number = read_number(cell, decimal)
            if number is None or (whole and not _is_count(number)):
                failed_cells.append(cell)
                break
            reading[cell] = number
        else:
            readings.append(reading)

    if not readings:
        # The reading that got further is the one that the writer meant.
        earlier, cell = (pick(failed_cells, key=distinct.index) for pick in (min, max))
        numbers = [number for mark in marks if (number := read_number(cell, mark)) is not None]
        if not numbers:
            raise refuse(cell, "is not a number. Write a plain number, or remove the row.")
        if whole and not any(map(_is_count, numbers)):
            raise refuse(cell, f"is not a count. Write a whole number from 0 to {MAX_COUNT:,}.")
        raise refuse(
            cell,
            f"and {shorten(earlier)!r} above it use points and commas differently. "
            "Write the column without thousands separators and with one decimal mark.",
        )

    if readings[0] != readings[-1]:
        if whole:
            # Counts have no decimals, so 12,000 is twelve thousand.
            readings.sort(key=lambda reading: -sum(reading.values()))
        else:
            cell = next(cell for cell in distinct if readings[0][cell] != readings[-1][cell])
            low, high = sorted((reading[cell] for reading in readings), key=abs)
            raise refuse(
                cell,
                f"could be {low:g} or {high:g}. Remove the thousands separators or, if these are "
                f"decimals, write this one as {cell}0 or give the mark with --decimal.",
            )
    return [readings[0][cell] for cell in cells]


def _is_count(number: float) -> bool:
    return number.is_integer() and 0 <= number <= MAX_COUNT
