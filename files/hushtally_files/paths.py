"""Where files go, and how one is replaced."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hushtally_core.errors import InputError

_ENDING = re.compile(r"(\.(csv|tsv|txt|dat|parquet))?(\.gz)?$", re.IGNORECASE)


def dataset_beside(table: Path) -> Path:
    """The usual name of a table's dataset file."""
    return table.with_name(_ENDING.sub("", table.name) + ".toml")


def real(path: Path) -> Path:
    """As `resolve`, but a link that loops is no error until it is opened."""
    return Path(os.path.realpath(path))


def is_same(one: Path, other: Path) -> bool:
    return real(one) == real(other) or (is_there(one) and is_there(other) and one.samefile(other))


def is_there(path: Path) -> bool:
    """False also where a folder on the way may not be read."""
    return os.access(path, os.F_OK)


def refuse_input(path: Path, *inputs: Path | None) -> None:
    for each in filter(None, inputs):
        if is_same(path, each):
            raise InputError(f"{path} would replace {each}. Name another file.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """All or nothing. The file keeps its permissions, and a link to it stays a link."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, which must stay one
            with path.open("wb") as raw:
                yield raw
            return
        partial = path.resolve().with_name(f".{os.urandom(6).hex()}.partial")
        try:
            with partial.open("xb") as raw:
                if path.exists():
                    shutil.copymode(path, partial)
                yield raw
                raw.flush()
                os.fsync(raw.fileno())
            partial.replace(path.resolve())
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Check the folder.") from None
