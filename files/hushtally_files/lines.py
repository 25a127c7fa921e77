"""Streams the lines of a text table, after checking that the whole file is text."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager

from hushtally_core.errors import InputError
from hushtally_core.textfile import detect_encoding, is_plain_ascii
from hushtally_files.source import Source, read_block

MAX_LINE = 2**20

# The "surrogateescape" error handler turns each byte that it cannot decode into one of these.
_UNDECODABLE = re.compile("[\udc80-\udcff]")


def checked_encoding(source: Source) -> str:
    """The source's encoding. Reads the whole file, so that it is refused before any row is used."""
    with source.open() as raw:  # the whole file may not fit in memory, so one block is the sample
        while (block := read_block(raw, 2**12)) and is_plain_ascii(block):
            pass
    encoding = detect_encoding(block)
    with source.open() as raw, io.TextIOWrapper(raw, encoding, "surrogateescape") as file:
        number = 1
        try:
            while chunk := file.read(2**16) + file.readline(MAX_LINE + 1):
                if problem := _problem(chunk):
                    index, message = problem
                    number += chunk.count("\n", 0, index)
                    raise InputError(f"{source.path}, line {number}: {message}")
                number += chunk.count("\n")
        except UnicodeError:  # The error handler does not cover UTF-16 and UTF-32.
            raise InputError(
                f"{source.path} is cut short, binary or mixes encodings. Save it as UTF-8 text."
            ) from None
    return encoding


def _problem(chunk: str) -> tuple[int, str] | None:
    """The index of a fault in a run of lines, and its message. Only the last line can be long."""
    if "\0" in chunk:
        return chunk.index("\0"), "a NUL byte, so the file is binary or damaged. Export it again."
    if not chunk.isascii() and (found := _UNDECODABLE.search(chunk)):
        return found.start(), "the file mixes encodings, or uses an unknown one. Save it as UTF-8."
    last_line = chunk.rfind("\n", 0, -1) + 1
    if len(chunk.removesuffix("\n")) - last_line > MAX_LINE:
        return last_line, f"over the limit of {MAX_LINE:,} characters a line. Put one row on each."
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
