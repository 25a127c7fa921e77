"""Reads text tables whose format has no header."""

import csv
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from hushtally_core.errors import InputError
from hushtally_files.encoding import scan
from hushtally_files.header import SEP_LINE
from hushtally_files.sample import DELIMITERS, splitter, trimmed
from hushtally_files.source import find_source


def text_lines(path: Path) -> Generator[str, None, None]:
    """In whatever encoding a table may have, gzipped or not."""
    with TemporaryDirectory(prefix="hushtally-") as folder:
        source = find_source(path, Path(folder))
        if source.is_parquet():
            raise InputError(f"{path} is Parquet, and text is needed here. Export it as CSV.")
        with scan(source).lines() as lines:
            yield from lines


def headerless_rows(
    path: Path, width: int | None, why: str
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each row's place, for messages, and its cells. `why` explains the `width`, which is
    otherwise the first row's.
    """
    with closing(text_lines(path)) as lines:
        above = list[str]()
        for line in lines:
            above.append(line := "\n" if not above and SEP_LINE.fullmatch(line) else line)
            if line.strip().strip(",;|\t "):
                break
        else:
            raise InputError(f"{path} is empty. Export it again.")
        above += islice(lines, 20)  # the first row may have quoted line breaks
        reader = splitter(chain(above, lines), max(DELIMITERS, key=lambda d: _cells(above, d)))
        try:
            for cells in reader:
                where, kept = f"{path}, line {reader.line_num}", trimmed(cells)
                width = width or len(kept)
                if kept and (len(cells) < width or len(kept) > width):
                    raise InputError(
                        f"{where}: {max(len(kept), min(len(cells), width)):,} cells, where there"
                        f" should be {width:,}: {why}. Check that the files belong together, and"
                        " have no header or notes."
                    )
                if kept:
                    yield where, (*kept, *[""] * (width - len(kept)))
        except csv.Error:
            raise InputError(
                f"{path}, line {reader.line_num}: a quote is not closed, or text follows a closing"
                ' quote. Put quotes around the whole cell, and write a quote inside it as "".'
            ) from None


def _cells(lines: list[str], delimiter: str) -> int:
    with suppress(csv.Error):
        return len(next(filter(trimmed, splitter(lines, delimiter)), ()))
    return 0
