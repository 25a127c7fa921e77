"""Which table and unit each of a ledger's charges was for. It is one note in that ledger."""

import json
import os
import time
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from typing import NamedTuple, Self

from hushtally_curator.ledger import Book, Charge, Cost
from hushtally_files.paths import is_same, is_there, real

_NOTE = "history"


class Span(NamedTuple):
    """It holds from the entry `first` until the next span."""

    first: int
    table: str
    unit: str
    """The column of ids that was covered. Empty for a row."""


class Rename(NamedTuple):
    old: str
    new: str
    """Empty where it is only a guess, which then stands for whichever table the ledger is for."""
    at: float


@dataclass
class History:
    home: Path
    """The folder that holds the ledger's. Tables are named from there, so all can move together."""
    table: str = ""
    """The last that it was used for."""
    stamp: str = ""
    """That file's size and time, which a move keeps."""
    total: tuple[float, str] | None = None
    """When the table's own dataset file was seen to give a total, and that total."""
    renames: list[Rename] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)

    @classmethod
    def read(cls, book: Book, home: Path) -> Self:
        if not (text := book.note(_NOTE)):
            return cls(home)
        kept = json.loads(text)
        total = kept["total"] and (*kept["total"],)
        renames, spans = [*starmap(Rename, kept["renames"])], [*starmap(Span, kept["spans"])]
        return cls(home, kept["table"], kept["stamp"], total, renames, spans)

    def write(self, book: Book) -> None:
        text = json.dumps({name: each for name, each in vars(self).items() if name != "home"})
        if text != book.note(_NOTE):
            book.set_note(_NOTE, text)

    def turn_to(self, table: Path, total: Cost | None) -> None:
        """If the last table is gone, this is taken to be its new name."""
        last, stamp = self.home / self.table, stamp_of(table)
        moved = bool(stamp) and stamp == self.stamp != stamp_of(last)
        known, self.table = self.table, os.path.relpath(real(table), self.home)
        self.stamp = stamp or self.stamp
        if known and (moved or is_same(last, table)):
            self.was_named(last)
        elif known and is_gone(last):
            self.renames.append(Rename(known, "", time.time()))
        self.was_named(real(table.parent) / table.name)  # if it is a link
        if total and not (self.total and self.total[1] == total.text):
            self.total = time.time(), total.text

    def was_named(self, path: Path) -> None:
        pair = os.path.relpath(path, self.home), self.table
        if pair[0] != pair[1] and all(each[:2] != pair for each in self.renames):
            self.renames.append(Rename(*pair, time.time()))

    def cover(self, entry: int, unit: str) -> None:
        if not self.spans or self.spans[-1][1:] != (self.table, unit):
            self.spans.append(Span(entry, self.table, unit))

    def charges(self, book: Book) -> Iterator[tuple[Charge, Span]]:
        firsts = [each.first for each in self.spans]
        for charge in book.charges() if firsts else ():
            yield charge, self.spans[max(bisect_right(firsts, charge.entry) - 1, 0)]


def plain(table: Path) -> str:
    """A table's name, whether or not it is gzipped."""
    return os.path.normpath(table).removesuffix(".gz")


def is_gone(table: Path) -> bool:
    return not any(is_there(Path(plain(table) + ending)) for ending in ("", ".gz"))


def stamp_of(table: Path) -> str:
    try:
        found = table.stat()
    except OSError:
        return ""
    return f"{found.st_size} {found.st_mtime_ns}"
