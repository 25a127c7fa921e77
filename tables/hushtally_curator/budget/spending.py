"""What one table has cost, in whichever ledger it was paid.

A dataset file that is renamed, copied or mistyped gets a new ledger, and must not get a new budget.
So what is spent is a set: this ledger's charges, and those for the same table in the ledgers near
it. A charge that two copies of a ledger both hold counts once. Nothing is copied between ledgers,
so a wrong `source` that paid for nothing leaves no charge behind.
"""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

from hushtally_curator.budget.history import History, Total
from hushtally_curator.budget.ledger import Book, Cost
from hushtally_curator.budget.other_ledgers import Nearby
from hushtally_curator.budget.versions import Version
from hushtally_curator.queries.state import State
from hushtally_files.columns import name_key
from hushtally_files.output import privacy_cost
from hushtally_files.paths import is_there, real


class Spending:
    """A ledger within one transaction, in which `book` counts what other ledgers paid too."""

    def __init__(self, book: Book, history: History, nearby: Nearby, read: Version) -> None:
        self.book, self._history, self._nearby, self._read = book, history, nearby, read
        self._new = not history.spans
        own = set(book.charges()) if nearby.charges else set()
        self._others = {each: where for each, where in nearby.charges.items() if each not in own}
        costs = Counter(each.cost for each in self._others).items()
        book.elsewhere = sum((Cost(c.epsilon * n, c.delta * n) for c, n in costs), Cost())

    @property
    def total(self) -> Cost | None:
        """The last that a dataset file of this table gave."""
        return _latest(self._nearby.totals or self._history.totals)

    @property
    def site_total(self) -> Cost | None:
        """The last that this table paid under as a site."""
        return _latest(self._nearby.site_totals or self._history.site_totals)

    def keep_site_total(self, total: Cost) -> None:
        if total != _latest(self._nearby.site_totals):
            self._history.site_totals.append(Total(self._read.at, self._read.table, total.text))
            self.remember()

    def remember(self) -> None:
        """That this ledger is now for this table."""
        self._history.write(self.book)

    def charge(
        self,
        analyst: str,
        question: str,
        cost: Cost,
        unit: str | None,
        kept: tuple[str, str] | None = None,
    ) -> None:
        """`unit` is the column whose ids this ε covers, or None for a row."""
        entry = self.book.charge(analyst, question, cost, kept)
        self._history.cover(entry, unit or "", self._read)
        self.remember()

    def paid_elsewhere(self) -> tuple[str, ...]:
        """Why more is spent than the log shows for this table."""
        more = self.book.elsewhere
        folders = sorted(map(_shown, {folder for folder, _ in self._others.values()}))
        text = (
            f"What is spent includes {privacy_cost(float(more.epsilon), float(more.delta))} that"
            f" this table paid in {' and '.join(folders)}. To delete that would forget it."
        )
        tables = {self._history.path(span.read) for span in self._history.spans}
        others = sorted(each.name for each in tables if not self._nearby.until(each))
        shared = f"What is spent includes what this ledger paid for {' and '.join(others)}."
        return (text,) * bool(folders) + (shared,) * bool(others)

    def doubts(self, *coming: str | None) -> tuple[str, ...]:
        """Why what is spent may be no bound. `coming` is the unit of the next charge."""
        unread = (
            f"The ledger in {_shown(folder)} cannot be read. If it has paid for this"
            " table, that is not counted."
            for folder in self._nearby.unread
        )
        orphans = (
            f"{_shown(folder)} paid for {name}, which is gone. If this is that table under a new"
            " name, take what it paid off this budget."
            for folder, name in self._nearby.orphans * self._new
        )
        return *unread, *orphans, *self._mixed_units([unit or "" for unit in coming])

    def _mixed_units(self, coming: list[str]) -> tuple[str, ...]:
        """An ε for rows grows with a person's rows. An ε for people can double for a row, since to
        change a person is to remove one and add another.
        """
        paid = [(charge, unit) for charge, (_, unit) in self._others.items()]
        units = {*coming, *(unit for _, unit in paid), *(each.unit for each in self._history.spans)}
        if len(set(map(name_key, units))) < 2:
            return ()
        paid += [(charge, span.unit) for charge, span in self._history.charges(self.book)]
        spent: dict[str, tuple[str, Fraction]] = {}
        for charge, unit in paid:
            first, before = spent.get(name_key(unit), (unit, Fraction(0)))
            spent[name_key(unit)] = first, before + charge.cost.epsilon
        parts = [f"{float(epsilon):g} covered {_each(unit)}" for unit, epsilon in spent.values()]
        parts += [f"more would cover {_each(u)}" for u in coming if name_key(u) not in spent]
        return (
            f"Of this budget's ε, {', and '.join(parts)}."
            " Unless those are the same thing, the sum is no bound for any of them.",
        )


@contextmanager
def spending_on(
    table: Path, state: State, total: Cost | None, *near: Path, snapshot: Version | None = None
) -> Iterator[Spending]:
    """`total` is from the table's own dataset file. `near` are more folders to look in.

    Answers come from `snapshot`, or else from the table as it is now.
    """
    home = state.folder.parent
    places = {table.parent, *real(table).parents[:2], home, *near}
    with suppress(FileNotFoundError):
        places.add(Path.cwd())
    with state.book() as book:
        history = History.read(book, home)
        last = history.last.table
        history.turn_to(table, total)
        read = snapshot or history.last
        nearby = Nearby(history, read, state.folder, places)
        if last in ("", history.last.table) and is_there(table):  # a change waits to be acted on
            history.write(book)
        yield Spending(book, history, nearby, read)


def _latest(totals: list[Total]) -> Cost | None:
    return Cost.parse(max(totals).text) if totals else None


def _shown(folder: Path) -> str:
    try:
        return os.path.relpath(folder)
    except FileNotFoundError:  # the current folder was deleted
        return str(folder)


def _each(unit: str) -> str:
    return f"each {unit!r:.60}" if unit else "each row"
