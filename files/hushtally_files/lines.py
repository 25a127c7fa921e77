"""Streams the lines of a text table, after checking that the whole file is text."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager

from hushtally_core.errors import InputError
from hushtally_core.textfile import detect_encoding
from hushtally_files.source import Source

MAX_LINE = 2**20

# The "surrogateescape" error handler turns each byte that it cannot decode into one of these.
_UNDECODABLE = re.compile("[\udc80-\udcff]")


def checked_encoding(source: Source) -> str:
    """The source's encoding. Reads the whole file, so that it is refused before any row is used."""
    with source.open() as raw:
        encoding = detect_encoding(raw)
    with source.open() as raw, io.TextIOWrapper(raw, encoding, "surrogateescape") as file:
        try:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                if problem := _problem(line):
                    raise InputError(f"{source.path}, line {number}: {problem}")
        except UnicodeError:  # The error handler does not cover UTF-16 and UTF-32.
            raise InputError(
                f"{source.path} is cut short, binary or mixes encodings. Save it as UTF-8 text."
            ) from None
    return encoding


def _problem(line: str) -> str | None:
    if "\0" in line:
        return (
            "a NUL byte, so the file is binary, damaged or mixes encodings. "
            "Export it again as UTF-8 text."
        )
    if len(line) > MAX_LINE and not line.endswith("\n"):
        return (
            f"over the limit of {MAX_LINE:,} characters a line. "
            "Give a table with one row on each line."
        )
    if not line.isascii() and _UNDECODABLE.search(line):
        return (
            "the file mixes encodings, or is not UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        )
    return None


@contextmanager
def open_lines(source: Source, encoding: str) -> Iterator[Iterator[str]]:
    """The source's lines, each with its own line ending."""
    with source.open() as raw, io.TextIOWrapper(raw, encoding, newline="") as file:
        try:
            # Concatenated files keep their byte-order marks, and DOS tools end a file with Ctrl-Z.
            yield (line.lstrip("\ufeff\x1a") for line in file)
        except UnicodeDecodeError:
            raise InputError(
                f"{source.path} changed while it was read. Read a copy of it."
            ) from None
