"""Streams the rows of CSV, TSV and their relatives.

The parser is the standard csv module, not DuckDB. In strict mode it repairs nothing, it counts
physical lines even through quoted line breaks, and it hands over short and long rows as they are.
DuckDB's sniffer skips lines by its own guess and reports line numbers only for errors.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter

from hushtally_core.errors import InputError
from hushtally_files.columns import name_key, shorten
from hushtally_files.footer import is_footer
from hushtally_files.header import find_layout
from hushtally_files.lines import checked_encoding, open_lines
from hushtally_files.output import counted
from hushtally_files.sample import BAD_QUOTE, ONE_COLUMN, first_lines, splitter, trimmed
from hushtally_files.source import Source

# The end of a table that was copied from Markdown.
_FENCE = "```"
_RULE = re.compile(r":?[-=]{3,}:?")

Row = tuple[int, tuple[str, ...]]


def _is_rule(cells: tuple[str, ...]) -> bool:
    """Whether the row is the line of dashes under a Markdown table's header."""
    return any(cells) and all(_RULE.fullmatch(cell) for cell in cells if cell)


class Delimited:
    """A text table whose header has been found."""

    unit = "line"

    def __init__(self, source: Source, expect: Sequence[str], header_optional: bool) -> None:
        self._source = source
        self._encoding = checked_encoding(source)
        with open_lines(self._source, self._encoding) as lines:
            self._layout = find_layout(source.path, first_lines(lines), expect, header_optional)
        self.columns = self._layout.columns
        self._keys = [name_key(name) for name in self.columns]

    def decimal_marks(self, position: int) -> str:
        return ".,"

    def rows(self, positions: Sequence[int] | None) -> Iterator[Row]:
        if positions is None:
            return self._rows()
        # Given a single index, itemgetter would return the cell instead of a tuple.
        keys = positions if len(positions) > 1 else [slice(positions[0], positions[0] + 1)]
        pick = itemgetter(*keys)
        return ((line, pick(cells)) for line, cells in self._rows())

    def _rows(self) -> Iterator[Row]:
        layout, width = self._layout, len(self.columns)
        # Only a row that starts like the header or a title is compared with them in full.
        starts = [*self.columns, *(title[0] for title in layout.titles)]
        header_starts = {cell.casefold() for cell in starts} if layout.has_header else set()
        # Each row is held until the next arrives, so that a footer is never yielded as data.
        held: Row | None = None
        blank_line = first_long_line = 0
        held_after_blank = saw_empty_last_cell = False
        end = layout.skip
        with open_lines(self._source, self._encoding) as lines:
            reader = splitter(islice(lines, layout.skip, None), layout.delimiter)
            try:
                for raw in reader:
                    line, end = end + 1, layout.skip + reader.line_num
                    cells = tuple(map(str.strip, raw))
                    if not any(cells) and (raw != [""] or layout.delimiter != ONE_COLUMN):
                        blank_line = end
                        continue
                    if cells[0].casefold() in header_starts and self._is_header(line, cells):
                        self._refuse_footer(held, held_after_blank)
                        continue
                    if len(cells) != width:
                        if cells == (_FENCE,):
                            continue
                        if len(cells) < width or any(cells[width:]):
                            raise self._ragged(line, cells)
                        cells, first_long_line = cells[:width], first_long_line or line
                    elif not cells[-1]:
                        saw_empty_last_cell = True
                    if first_long_line and saw_empty_last_cell:
                        # An unquoted comma may have pushed the long row's empty last cell along.
                        raise self._error(
                            first_long_line,
                            "more delimiters than the header and other rows have. Remove those "
                            "at its end, or put quotes around the value that holds one.",
                        )
                    if held:
                        yield held
                    elif width > 1 and _is_rule(cells):
                        raise self._error(line, "a ruled line, not a row. Remove it.")
                    held, held_after_blank = (line, cells), blank_line == line - 1
            except csv.Error as error:
                raise self._unparsable(end + 1, str(error)) from None
        self._refuse_footer(held, held_after_blank)
        if held:
            yield held

    def _is_header(self, line: int, cells: tuple[str, ...]) -> bool:
        """Whether the row repeats the header, as happens where files were concatenated."""
        cells = trimmed(cells)
        if cells in self._layout.titles:
            raise self._error(line, "a title from the top of the file is repeated. Remove it.")
        if len(self.columns) == 1:
            if cells == self.columns:
                raise self._error(
                    line,
                    f"{shorten(cells[0])!r} could be a value or a repeated header. "
                    "Remove the line or, if it is a value, rename the column.",
                )
            return False
        keys = [name_key(cell) for cell in cells]
        if keys != self._keys and sorted(keys) == sorted(self._keys):
            raise self._error(
                line, "a second header puts the columns in another order. Give all parts one order."
            )
        return keys == self._keys

    def _refuse_footer(self, row: Row | None, after_blank: bool) -> None:
        if row and is_footer(row[1], after_blank):
            label = shorten(next(filter(None, row[1])))
            raise self._error(
                row[0],
                f"{label!r} looks like a total or a note. Remove the row or, if it is data, "
                "move it up.",
            )

    def _ragged(self, line: int, cells: tuple[str, ...]) -> InputError:
        width = len(self.columns)
        if len(cells) > width:
            found = len(trimmed(cells))
            fix = f"Quote the values that hold {self._layout.delimiter!r}, or name every column."
        else:
            found = len(cells)
            fix = "Add the missing cells or, if it is a note or was cut short, remove it."
        return self._error(
            line, f"{counted(found, 'cell')}, but the table has {width} columns. {fix}"
        )

    def _unparsable(self, line: int, reason: str) -> InputError:
        if "field limit" in reason:
            return self._error(
                line,
                f"a quote is not closed, or a cell is over the limit of {csv.field_size_limit():,} "
                "characters. Close the quote or shorten the cell.",
            )
        return self._error(line, BAD_QUOTE)

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._source.path}, line {line}: {problem}")
