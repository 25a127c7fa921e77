"""Reads what other ledgers have paid for one table."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hushtally.errors import HushtallyError
from hushtally_curator.ledger import Charge, opened
from hushtally_curator.queries.history import History, is_gone, plain, stamp_of
from hushtally_curator.queries.state import LEDGER, was_used
from hushtally_files.paths import is_same, real

_WAIT = 5.0  # seconds, for another ledger's lock


class Nearby:
    def __init__(self, table: Path, own: History, folder: Path, places: Iterable[Path]) -> None:
        """`own` and `folder` are the asking ledger's. The others are looked for in `places`."""
        self.charges: dict[Charge, tuple[Path, str]] = {}
        """Each with its folder and its unit."""
        self.totals: list[tuple[float, str]] = []
        self.unread: list[Path] = []
        self.orphans: list[tuple[Path, str]] = []
        """Folders that paid for a table that is gone, and is not known to be this one."""
        self._table, self._names = table, {plain(real(table)): math.inf}
        found = {real(place) / each.name for place in places for each in place.glob("*.hushtally")}
        others = dict(self._histories(sorted(each for each in found if real(each) != real(folder))))
        stamp = stamp_of(table)
        for each in others.values():
            if stamp and each.stamp == stamp and is_gone(each.home / each.table):
                own.was_named(each.home / each.table)
        self._follow([own, *others.values()])
        for place, history in others.items():
            last = history.home / history.table
            if history.total and history.total[0] <= self.until(last):
                self.totals.append(history.total)
            if any(self.until(history.home / span.table) for span in history.spans):
                self._gather(place)
            elif history.spans and is_gone(last):
                self.orphans.append((place, last.name))

    def _follow(self, histories: list[History]) -> None:
        """Finds this table's other names. A snapshot can still answer under one that is gone."""
        renames = [
            (each.home / old, each.home / (new or each.table), at)
            for each in histories
            for old, new, at in each.renames
        ]
        before = None
        while before != self._names:
            before = dict(self._names)
            for old, new, at in renames:
                if at <= self.until(new):
                    self._names[plain(old)] = math.inf if is_gone(old) else max(at, self.until(old))
                elif self.until(old) and is_gone(self._table):
                    self._names[plain(new)] = math.inf

    def _histories(self, folders: Iterable[Path]) -> Iterator[tuple[Path, History]]:
        for folder in folders:
            with self._reading(folder):
                if (path := folder / LEDGER).is_file() and path.stat().st_size:
                    with opened(path, write=False, wait=_WAIT) as book:
                        history = History.read(book, folder.parent)
                    yield folder, history
                elif was_used(folder):
                    self.unread.append(folder)

    def _gather(self, folder: Path) -> None:
        with self._reading(folder), opened(folder / LEDGER, write=False, wait=_WAIT) as book:
            history = History.read(book, folder.parent)
            until = {span: self.until(history.home / span.table) for span in history.spans}
            for charge, span in history.charges(book):
                if charge.at <= until[span]:
                    self.charges[charge] = folder, span.unit

    def until(self, path: Path) -> float:
        """When `path` last was a name of this table. 0 if it never was."""
        return math.inf if is_same(path, self._table) else self._names.get(plain(path), 0)

    @contextmanager
    def _reading(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except (HushtallyError, OSError):
            self.unread.append(folder)
