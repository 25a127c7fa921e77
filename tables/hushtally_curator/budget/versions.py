"""Tells a table's file from others, wherever it is moved."""

import hashlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from hushtally_files.paths import is_there, real

_HEAD = 2**16  # bytes. Files from one archive can share a size and a time.


class Version(NamedTuple):
    """A table as it was found at one moment."""

    table: str = ""
    """Named from the folder that holds the ledger's, so that all can move together."""
    stamp: str = ""
    at: float = 0


def version_of(table: Path, home: Path) -> Version:
    return Version(os.path.relpath(real(table), home), stamp_of(table), time.time())


def stamp_of(table: Path) -> str:
    """Its size, its time and a hash of its start, which a move keeps. Empty if it is unreadable."""
    try:
        if not table.is_file():  # a pipe must not be drained
            return ""
        with table.open("rb") as file:
            found, head = os.fstat(file.fileno()), file.read(_HEAD)
    except OSError:
        return ""
    return f"{found.st_size} {found.st_mtime_ns} {hashlib.sha256(head).hexdigest()[:16]}"


def plain(table: Path) -> str:
    """A table's name, whether or not it is gzipped."""
    return os.path.normpath(table).removesuffix(".gz")


def is_gone(table: Path) -> bool:
    return not any(is_there(Path(plain(table) + ending)) for ending in ("", ".gz"))
