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

from hushtally_curator.budget.ledger import Book, Charge, Cost, LedgerError
from hushtally_curator.budget.versions import Version, is_gone, stamp_of, version_of
from hushtally_files.paths import is_same, real

_NOTE = "history"


class Total(NamedTuple):
    at: float
    table: str
    text: str


class Span(NamedTuple):
    """It holds from the entry `first` until the next span."""

    first: int
    unit: str
    """The column of ids that was covered. Empty for a row."""
    read: Version
    """What the answers came from. A snapshot goes on answering after its file has moved."""
    seen: Version
    """The file as it was at payment."""


class Rename(NamedTuple):
    old: str
    new: str
    at: float
    """When it was noticed. Whatever was read under the old name until then counts for the new."""
    sure: bool
    """False for a guess, until the ledger pays under the new name."""


@dataclass
class History:
    home: Path
    """The folder that holds the ledger's."""
    last: Version = field(default_factory=Version)
    """The table that the ledger is for, from when it was first seen as it is now."""
    totals: list[Total] = field(default_factory=list)
    """From a table's own dataset file."""
    site_totals: list[Total] = field(default_factory=list)
    """Those that a site paid under, wherever they came from."""
    renames: list[Rename] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)

    @classmethod
    def read(cls, book: Book, home: Path) -> Self:
        if not (text := book.note(_NOTE)):
            return cls(home)
        try:
            kept = json.loads(text)
            return cls(
                home,
                Version(*kept["last"]),
                [*starmap(Total, kept["totals"])],
                [*starmap(Total, kept["site_totals"])],
                [*starmap(Rename, kept["renames"])],
                [
                    Span(first, unit, Version(*a), Version(*b))
                    for first, unit, a, b in kept["spans"]
                ],
            )
        except (KeyError, TypeError, ValueError):
            raise LedgerError(f"A ledger in {home} is damaged. Restore a backup.") from None

    def write(self, book: Book) -> None:
        text = json.dumps({name: each for name, each in vars(self).items() if name != "home"})
        if text != book.note(_NOTE):
            book.set_note(_NOTE, text)

    def path(self, of: Version | Total) -> Path:
        return self.home / of.table

    def holding(self, stamp: str) -> list[Version]:
        """When this ledger last saw that very file, under each name."""
        seen = self.last, *(each for span in self.spans for each in (span.read, span.seen))
        same = sorted(each for each in seen if stamp and each.stamp == stamp)
        return [*{each.table: each for each in same}.values()]

    def turn_to(self, table: Path, total: Cost | None) -> None:
        last, now = self.last, version_of(table, self.home)
        same = self.holding(now.stamp)
        if now.table != last.table or now.stamp not in ("", last.stamp):
            self.last = now
        if last.table not in ("", now.table):
            self._guess(last, {each.table for each in same})
        for each in same:
            self.moved_from(self.path(each), each.at)
        self._was_named(real(table.parent) / table.name, 0)  # if it is a link
        if total and not (self.totals and self.totals[-1][1:] == (now.table, total.text)):
            self.totals.append(Total(now.at, now.table, total.text))

    def moved_from(self, path: Path, seen: float) -> None:
        """The very file of this table was `seen` at `path`. If it still is, this is a copy."""
        if stamp_of(path) != self.last.stamp:
            self._was_named(path, seen)

    def _guess(self, last: Version, known: set[str]) -> None:
        """A gone table's next is taken to be the same, and so is the one after if it paid nothing.

        That may have been a wrong `source` or a true rename, unless the file is `known` by a name.
        """
        gone = is_gone(self.path(last)) and last.table not in known
        for each in [e for e in self.renames if e.new == last.table and not e.sure]:
            carried = each._replace(new=self.last.table)
            if each.old in known:
                self.renames.remove(each)
            elif not gone and carried not in self.renames:  # the guess below leads back to it
                self.renames.append(carried)
        if is_same(self.path(last), self.path(self.last)):
            self._was_named(self.path(last), self.last.at)
        elif gone:
            self.renames.append(Rename(last.table, self.last.table, self.last.at, sure=False))

    def _was_named(self, path: Path, since: float) -> None:
        pair = os.path.relpath(path, self.home), self.last.table
        noted = any(each[:2] == pair and each.sure and each.at >= since for each in self.renames)
        if pair[0] != pair[1] and not noted:
            self.renames.append(Rename(*pair, time.time(), sure=True))

    def cover(self, entry: int, unit: str, read: Version) -> None:
        self.renames = [e._replace(sure=e.sure or e.new == read.table) for e in self.renames]
        if not self.spans or self.spans[-1][1:] != (unit, read, self.last):
            self.spans.append(Span(entry, unit, read, self.last))

    def charges(self, book: Book) -> Iterator[tuple[Charge, Span]]:
        firsts = [each.first for each in self.spans]
        for charge in book.charges() if firsts else ():
            yield charge, self.spans[max(bisect_right(firsts, charge.entry) - 1, 0)]
