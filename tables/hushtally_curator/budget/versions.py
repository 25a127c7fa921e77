"""Identifies a table's file, so that it is recognised after it has been moved or renamed."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from hushtally_core.clock import Clock, system_clock
from hushtally_files.paths import path_exists, real_path

_HASHED_BYTES = 2**16  # Size and time are not enough: files from one archive can share both.


class Version(NamedTuple):
    """A table's file as it was found at the time `at`."""

    table: str = ""  # relative to the dataset file's folder, so that they can be moved together
    stamp: str = ""  # from `stamp_of`
    at: float = 0


def version_of(table: Path, home: Path, clock: Clock = system_clock) -> Version:
    return Version(os.path.relpath(real_path(table), home), stamp_of(table), clock())


def stamp_of(table: Path) -> str:
    """The file's size, modification time and a hash of its start, or "" if it cannot be read."""
    try:
        if not table.is_file():  # reading a pipe would drain it
            return ""
        with table.open("rb") as file:
            status, head = os.fstat(file.fileno()), file.read(_HASHED_BYTES)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {hashlib.sha256(head).hexdigest()[:16]}"


def without_gz(table: Path) -> str:
    """A table and its gzipped form count as the same table, under this name."""
    return os.path.normpath(table).removesuffix(".gz")


def is_gone(table: Path) -> bool:
    return not any(path_exists(Path(without_gz(table) + ending)) for ending in ("", ".gz"))
