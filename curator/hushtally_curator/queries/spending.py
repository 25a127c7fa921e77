"""What one table has cost, in whichever ledger it was paid.

A dataset file that is renamed, copied or mistyped gets a new ledger, and must not get a new budget.
So a ledger keeps running sums by the folder that paid, the table and the unit, and copies the sums
for its table from the ledgers near it. A sum only grows, so of two copies the larger is right, and
to copy one twice counts nothing twice.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Self

from hushtally.errors import HushtallyError
from hushtally_curator.ledger import Book, Cost, opened
from hushtally_curator.queries.state import IN_USE, LEDGER, State
from hushtally_files.columns import name_key
from hushtally_files.output import priced
from hushtally_files.paths import is_same, is_there

_NOTE = "spending"


class _Sum(NamedTuple):
    payer: str
    """The ledger's folder, as it was then: a hash of its place, a slash, and its name."""
    table: str
    """Found from the folder that holds this ledger's."""
    unit: str
    """The column of ids that was covered. Empty for a row."""


@dataclass
class _Record:
    table: str | None = None
    """The last that the ledger was used for."""
    total: Cost | None = None
    """The last that the table's own dataset file gave."""
    sums: dict[_Sum, Cost] = field(default_factory=dict)

    @classmethod
    def read(cls, book: Book) -> Self:
        kept = json.loads(book.note(_NOTE) or '{"table": null, "total": null, "sums": []}')
        sums = {_Sum(*key): Cost.parse(cost) for *key, cost in kept["sums"]}
        return cls(kept["table"], kept["total"] and Cost.parse(kept["total"]), sums)

    def write(self, book: Book) -> None:
        sums = [[*key, cost.text] for key, cost in self.sums.items()]
        kept = {"table": self.table, "total": self.total and self.total.text, "sums": sums}
        if (text := json.dumps(kept)) != book.note(_NOTE):
            book.set_note(_NOTE, text)

    def add(self, key: _Sum, cost: Cost) -> None:
        self.sums[key] = self.sums.get(key, Cost()) + cost


class Spending:
    """A ledger within one transaction, in which `book` counts what other ledgers paid too."""

    def __init__(
        self,
        book: Book,
        record: _Record,
        folder: Path,
        table: Path,
        others: dict[Path, _Record | None],
    ) -> None:
        self.book, self._record, self._file = book, record, table
        self._home, name = folder.resolve().parent, folder.resolve().name
        self._payer = f"{hashlib.sha256(os.fsencode(self._home)).hexdigest()[:16]}/{name}"
        self._table = os.path.relpath(table.resolve(), self._home).removesuffix(".gz")
        self._unread = [place for place, other in others.items() if other is None]
        self._totals: list[Cost] = []
        last = record.table
        if last and last != self._table and _is_gone(self._home / last):  # so, renamed
            for key in [each for each in record.sums if each.table == last]:
                record.add(key._replace(table=self._table), record.sums.pop(key))
        record.table = self._table
        for place, other in others.items():
            self._copy(place.parent, other or _Record())
        book.elsewhere = sum(self._sums().values(), Cost()).less(book.spent())

    @property
    def total(self) -> Cost | None:
        """The least that a dataset file of this table was last seen to give."""
        totals = [*filter(None, [self._record.total]), *self._totals]
        if not totals:
            return None
        return Cost(min(each.epsilon for each in totals), min(each.delta for each in totals))

    def charge(
        self,
        analyst: str,
        question: str,
        cost: Cost,
        unit: str | None,
        kept: tuple[str, str] | None = None,
    ) -> None:
        """`unit` is the column whose ids this ε covers, or None for a row."""
        self.book.charge(analyst, question, cost, kept)
        self._record.add(_Sum(self._payer, self._table, unit or ""), cost)

    def other_ledgers(self) -> tuple[str, ...]:
        """For the owner: why more is spent than the log shows, and what could not be counted."""
        found = [
            f"The ledger in {os.path.relpath(place)} cannot be read. If it has paid for"
            f" {self._file.name}, that may not be counted here."
            for place in self._unread
        ]
        if (more := self.book.elsewhere).epsilon:
            payers = {Path(key.payer).name for key in self._sums() if key.payer != self._payer}
            found.append(
                f"What is spent includes {priced(float(more.epsilon), float(more.delta))} that"
                f" {self._file.name} paid in {' and '.join(sorted(payers))}."
            )
        return tuple(found)

    def mixed_units(self, *coming: str | None) -> tuple[str, ...]:
        """A warning, if what was spent and what is `coming` do not all cover the same unit.

        An ε for rows grows with a person's rows. An ε for people can double for a row, since to
        change a person is to remove one and add another.
        """
        spent: dict[str, tuple[str, Fraction]] = {}
        for key, cost in self._record.sums.items():
            if key.table == self._table or key.payer == self._payer:
                unit, before = spent.get(name_key(key.unit), (key.unit, Fraction(0)))
                spent[name_key(unit)] = unit, before + cost.epsilon
        parts = [f"{float(epsilon):g} covered {_each(unit)}" for unit, epsilon in spent.values()]
        parts += [
            f"more would cover {_each(unit)}"
            for unit in coming
            if name_key(unit or "") not in spent
        ]
        text = (
            f"Of this budget's ε, {', and '.join(parts)}."
            " Unless those are the same thing, the sum is no bound for any of them."
        )
        return (text,) * (len(parts) > 1)

    def _sums(self) -> dict[_Sum, Cost]:
        return {key: cost for key, cost in self._record.sums.items() if key.table == self._table}

    def _copy(self, home: Path, other: _Record) -> None:
        theirs = _Record()
        for key, cost in other.sums.items():
            if self._is_table(home / key.table):
                theirs.add(key._replace(table=self._table), cost)
        for key, cost in theirs.sums.items():
            self._record.add(key, cost.less(self._record.sums.get(key, Cost())))
        if other.total and other.table and self._is_table(home / other.table):
            self._totals.append(other.total)

    def _is_table(self, path: Path) -> bool:
        try:
            packed = path.with_name(f"{path.name}.gz")
            return is_same(path, self._home / self._table) or is_same(packed, self._file)
        except (OSError, RuntimeError):  # out of reach, so it is some other file
            return False


@contextmanager
def spending_on(table: Path, state: State, total: Cost | None, *near: Path) -> Iterator[Spending]:
    """`total` is from the table's own dataset file. `near` are more folders to look in."""
    places = (table.parent, table.resolve().parent, state.folder.parent, Path(), *near)
    folders = {each.resolve() for place in set(places) for each in place.glob("*.hushtally")}
    others = {each: _read(each) for each in sorted(folders - {state.folder.resolve()})}
    with state.book() as book:
        record = _Record.read(book)
        record.total = total or record.total
        yield Spending(book, record, state.folder, table, others)
        record.write(book)


def _read(folder: Path) -> _Record | None:
    try:
        if not ((path := folder / LEDGER).is_file() and path.stat().st_size):
            return None if (folder / IN_USE).exists() else _Record()
        with opened(path, write=False) as book:
            return _Record.read(book)
    except (HushtallyError, OSError):
        return None


def _is_gone(table: Path) -> bool:
    return not any(is_there(Path(f"{table}{ending}")) for ending in ("", ".gz"))


def _each(unit: str | None) -> str:
    return f"each {unit!r:.60}" if unit else "each row"
