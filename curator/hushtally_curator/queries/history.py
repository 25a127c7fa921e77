"""Which table and unit each of a ledger's charges was for. It is one note in that ledger."""

import json
import os
import time
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from hushtally_curator.ledger import Book, Charge, Cost
from hushtally_files.paths import is_same, is_there

_NOTE = "history"


class Span(NamedTuple):
    """It holds from the entry `first` until the next span."""

    first: int
    table: str
    unit: str
    """The column of ids that was covered. Empty for a row."""


@dataclass
class History:
    home: Path
    """The folder that holds the ledger's. Tables are named from there, so all can move together."""
    table: str = ""
    """The last that it was used for."""
    former: dict[str, float] = field(default_factory=dict)
    """The names that this table had, and until when."""
    total: tuple[float, str] | None = None
    """When the table's own dataset file was last used, and the total that it gave."""
    spans: list[Span] = field(default_factory=list)

    @classmethod
    def read(cls, book: Book, home: Path) -> Self:
        if not (text := book.note(_NOTE)):
            return cls(home)
        kept = json.loads(text)
        spans = [Span(*each) for each in kept["spans"]]
        return cls(home, kept["table"], kept["former"], kept["total"] and (*kept["total"],), spans)

    def write(self, book: Book) -> None:
        kept = {name: getattr(self, name) for name in ("table", "former", "total", "spans")}
        book.set_note(_NOTE, json.dumps(kept))

    def turn_to(self, table: Path, total: Cost | None) -> None:
        """If the last table is gone, this is taken to be its new name."""
        name, last = os.path.relpath(table.resolve(), self.home), self.home / self.table
        names = {os.path.relpath(table.parent.resolve() / table.name, self.home)}  # a link's own
        if self.table and (not is_there(last) or is_same(last, table)):
            names.add(self.table)
        self.former |= dict.fromkeys(names - {name}, time.time())
        self.table = name
        if total:
            self.total = time.time(), total.text

    def cover(self, entry: int, unit: str) -> None:
        if not self.spans or self.spans[-1][1:] != (self.table, unit):
            self.spans.append(Span(entry, self.table, unit))

    def charges(self, book: Book) -> Iterator[tuple[Charge, Span]]:
        firsts = [each.first for each in self.spans]
        for charge in book.charges() if firsts else ():
            yield charge, self.spans[max(bisect_right(firsts, charge.entry) - 1, 0)]
