"""Finds a text table's delimiter and header from its first lines.

Skipping a line as a title could lose a row, and not skipping it could invent one. Where the first
lines allow both readings, the file is refused.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hushtally_core.errors import InputError
from hushtally_files.columns import check_width, name_key, position
from hushtally_files.numbers import is_number
from hushtally_files.sample import DELIMITERS, ONE_COLUMN, SAMPLE_LINES, Record, split_sample

SEP_LINE = re.compile(r'"?sep=([^\w\s"]|\t)"?[,;\t ]*\s*', re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    """How to read the rows of a text table."""

    delimiter: str
    columns: tuple[str, ...]
    skip: int
    """The number of lines before the first row."""
    titles: tuple[tuple[str, ...], ...] = ()
    has_header: bool = True


def find_layout(
    path: Path, lines: Sequence[str], expect: Sequence[str], header_optional: bool
) -> Layout:
    """The layout of a file that begins with `lines`."""
    delimiters: Sequence[str] = (*DELIMITERS, ONE_COLUMN)
    if lines and (stated := SEP_LINE.fullmatch(lines[0])):
        delimiters, lines = (stated[1],), ["\n", *lines[1:]]
    if not any(line.strip().strip(",;|\t ") for line in lines):
        raise InputError(
            f"{path} is empty, or its first {SAMPLE_LINES} lines are. Export it again."
        )
    records = sorted(
        (record for delimiter in delimiters for record in split_sample(lines, delimiter)),
        key=lambda record: record.line,
    )
    if not records:
        raise InputError(
            f"{path} begins with a quote that is not closed or a cell of over "
            f"{csv.field_size_limit():,} characters. Correct its first line."
        )
    check_width(path, max(len(record.cells) for record in records))

    wanted = set(map(name_key, expect))
    named = [r for r in records if wanted <= set(map(name_key, r.cells))] if expect else []
    if named:
        header = _first_header(path, named, max_detail_rows=0)
    elif expect and header_optional and (first := _first_row(records, len(expect))):
        return Layout(first.delimiter, tuple(expect), first.line - 1, has_header=False)
    else:
        header = _infer_header(path, records, expect)
    _refuse_rows_above(path, header)
    titles = tuple(record.cells for record in header.above())
    return Layout(header.delimiter, header.cells, header.last_line, titles)


def _first_header(path: Path, candidates: list[Record], max_detail_rows: int) -> Record:
    """The first candidate, unless it starts a short block of export details above the table."""
    first = max(
        (r for r in candidates if r.line == candidates[0].line),
        key=lambda r: (r.share_fitting(), r.delimiter == ONE_COLUMN),
    )
    if len(first.cells) > 2:
        return first
    for later in candidates:
        if later.line <= first.line or not later.after_blank or later.share_fitting() < 0.5:
            continue
        if later.has_number() or later.keys() == first.keys() or not later.below():
            continue
        between = [r for r in first.sample if first.line < r.line < later.line]
        is_table = len(between) > max_detail_rows or (
            bool(between) and not first.has_number() and all(r.has_number() for r in between)
        )
        if len(later.cells) > len(first.cells) and not is_table:
            return later
        if later.heads_numbers() and not first.heads_numbers():
            raise _two_headers(path, first, later)
    return first


def _infer_header(path: Path, records: list[Record], expect: Sequence[str]) -> Record:
    """The header when no row has the expected names. With `expect`, this words the error."""
    header = _likeliest(path, [r for r in records if not r.is_comment()] or records)
    numbers = [cell for cell in header.cells if is_number(cell)]
    if numbers and not (len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers))):
        names = f"that names {', '.join(map(repr, expect))}" if expect else "of column names"
        raise InputError(
            f"{path}, line {header.line}: this looks like data, and no header is above it. "
            f"Add a first line {names}."
        )
    for name in expect:
        position(path, header.cells, name)

    if not header.heads_numbers():
        # The header may be the line below, under group names, or the "#id,name" above.
        for below in header.below()[:1]:
            if len(below.below()) > 1 and below.heads_numbers():
                raise _two_headers(path, header, below)
        for above in header.above()[-1:]:
            if not header.after_blank and len(above.cells) == len(header.cells) > 1:
                raise _two_headers(path, above, header)
    return header


def _likeliest(path: Path, records: list[Record]) -> Record:
    top = records[0]
    one_column = next((r for r in records if r.delimiter == ONE_COLUMN), top)
    wide = [
        r
        for r in records
        if len(r.cells) > 1
        and (r.line == top.line or _follows_title(r) or r.share_fitting() >= 0.5)
    ]
    if not wide:
        return next((r for r in records if r.line == top.line and r.padded), one_column)
    header = _first_header(path, wide, max_detail_rows=10)
    if header.line == top.line or _follows_title(header) or header.heads_numbers():
        return header
    # The undelimited lines above are a title, or begin a single column whose values hold commas.
    prose = any(", " in r.cells[0] for r in records if r.line == header.line)
    if prose or header.has_number() or not header.below():
        return one_column
    if not any(r.padded for r in header.above()):
        raise _two_headers(path, top, header)
    return header


def _follows_title(record: Record) -> bool:
    return record.after_blank and sum(not r.is_comment() for r in record.above()) <= 3


def _first_row(records: list[Record], width: int) -> Record | None:
    """The first row of a file without a header, or None if that row could be a header."""
    top = next((r.line for r in records if not r.is_comment()), None)
    for record in records:
        cells = record.cells
        if record.line != top or len(cells) != width or not all(cells):
            continue
        # Years head the columns of many tables, and pandas numbers unnamed columns from 0.
        numbered = cells == tuple(map(str, range(width)))
        if numbered or not any(is_number(cell) and not _YEAR.fullmatch(cell) for cell in cells):
            continue
        # A row such as "#general,12" may be data, so it cannot be dropped as a comment.
        if any(len(r.cells) == width and r.has_number() for r in record.above()):
            continue
        if record.resembles(record.below(), digits=False):
            return record
    return None


def _refuse_rows_above(path: Path, header: Record) -> None:
    """Refuses data above the header, which sorting or concatenating files can leave there."""
    width, below = len(header.cells), header.below()
    rows = [
        row
        for row in header.above()
        if row.fits(width)
        and sum(map(bool, row.cells)) >= min(2, width)
        and (row.has_number() or not row.is_comment())
        and row.resembles(below, digits=not row.has_number())
    ]
    last_gap = max((r.line for r in (*header.above(), header) if r.after_blank), default=0)
    # One line such as "Rows,5", set off by a blank line, is an export detail.
    if rows and (rows[-1].line >= last_gap or sum(row.has_number() for row in rows) > 1):
        raise InputError(
            f"{path}, line {rows[0].line}: this looks like data, but the header is on line "
            f"{header.line}. Move the header to the top or, if this is a title, remove it."
        )


def _two_headers(path: Path, first: Record, second: Record) -> InputError:
    return InputError(
        f"{path}: the header could be line {first.line} or line {second.line}. Remove the lines "
        "that are neither header nor data, or quote the values of a one-column file."
    )
