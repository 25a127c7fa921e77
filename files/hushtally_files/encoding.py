"""Settles a text table's encoding by reading all of it once, before any row is handed out.

The first byte that tells UTF-8 from Windows-1252 may be on the last line. The same pass finds a
truncated gzip file, a NUL and an overlong line, and costs a small part of what parsing does.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hushtally_core.errors import InputError
from hushtally_core.textfile import wide_or_marked_encoding
from hushtally_files.source import Source

MAX_LINE = 2**20

# Joined files keep their byte-order marks, and DOS tools end a file with Ctrl-Z.
_STRAYS = "\ufeff\x1a"
# The scan decodes a byte B that is not UTF-8 as U+DC00 + B.
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_UTF8 = re.compile("[^\x00-\x7f\udc80-\udcff]")
# Bytes that Windows-1252 lacks, and runs that Western words lack but Cyrillic, Greek and East
# Asian code pages are made of.
_NOT_WESTERN = re.compile(
    "[\udc81\udc8d\udc8f\udc90\udc9d]|[\udca1-\udcff]{4}|[\udc82\udc83].[\udc82\udc83]"
)
_FIX = "Save the file as UTF-8."


@dataclass(frozen=True)
class Text:
    """A source whose encoding is known."""

    source: Source
    encoding: str
    has_strays: bool

    @contextmanager
    def lines(self) -> Iterator[Iterator[str]]:
        """The lines, each with its own ending."""
        with self.source.open() as raw, io.TextIOWrapper(raw, self.encoding, newline="") as file:
            try:
                yield (line.lstrip(_STRAYS) for line in file) if self.has_strays else file
            except UnicodeDecodeError:
                raise InputError(
                    f"{self.source.path} changed while it was read. Read a copy of it."
                ) from None


def scan(source: Source) -> Text:
    """The source as text, or an InputError if it is not text in one encoding."""
    path, proven = source.path, wide_or_marked_encoding(source.head())
    first: dict[re.Pattern[str], int] = {}
    has_strays = False
    for line, chunk in _chunks(source, proven or "utf-8"):
        if "\0" in chunk:
            line += chunk.count("\n", 0, chunk.index("\0"))
            raise InputError(
                f"{path}, line {line}: a NUL byte, so the file is binary, damaged or mixes "
                "encodings. Export it again as UTF-8 text."
            )
        has_strays = has_strays or any(stray in chunk for stray in _STRAYS)
        if chunk.isascii():
            continue
        for pattern in (_UTF8, _NOT_UTF8, _NOT_WESTERN):
            needed = pattern not in first and (pattern is not _NOT_WESTERN or _NOT_UTF8 in first)
            if needed and (found := pattern.search(chunk)):
                first[pattern] = line + chunk.count("\n", 0, found.start())
        if _NOT_WESTERN in first:
            raise InputError(
                f"{path}, line {first[_NOT_WESTERN]}: the encoding is not UTF-8, UTF-16 or "
                f"Windows-1252. {_FIX}"
            )
        if _NOT_UTF8 in first and (proven or _UTF8 in first):
            raise InputError(
                f"{path} mixes encodings: line {first.get(_UTF8, 1)} has Unicode text, but line "
                f"{first[_NOT_UTF8]} has bytes of another encoding. {_FIX}"
            )
    return Text(source, proven or ("cp1252" if _NOT_UTF8 in first else "utf-8"), has_strays)


def _chunks(source: Source, encoding: str) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first line."""
    line = 1
    with source.open() as raw, io.TextIOWrapper(raw, encoding, "surrogateescape") as file:
        try:
            while chunk := file.read(2**16):
                chunk += file.readline(MAX_LINE + 1)
                body = chunk.removesuffix("\n")
                if len(body) - body.rfind("\n") - 1 > MAX_LINE:
                    line += body.count("\n")
                    raise InputError(
                        f"{source.path}, line {line}: over the limit of {MAX_LINE:,} characters "
                        "a line. Give a table with one row on each line."
                    )
                yield line, chunk
                line += chunk.count("\n")
        except UnicodeError:
            raise InputError(
                f"{source.path} begins as {encoding.upper()} but is cut short or mixes "
                f"encodings. {_FIX}"
            ) from None
