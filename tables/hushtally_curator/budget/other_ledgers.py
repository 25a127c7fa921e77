"""Reads what other ledgers have paid for one table."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hushtally_core.errors import HushtallyError
from hushtally_curator.budget.history import History, Total
from hushtally_curator.budget.ledger import Charge, opened
from hushtally_curator.budget.versions import Version, is_gone, plain, stamp_of
from hushtally_curator.queries.state import LEDGER, was_used
from hushtally_files.paths import is_same, real

_WAIT = 5.0  # seconds, for another ledger's lock


class Nearby:
    def __init__(self, own: History, read: Version, folder: Path, places: Iterable[Path]) -> None:
        """The asking ledger is in `folder`, and answers from `read`. Others are in `places`."""
        self.charges: dict[Charge, tuple[Path, str]] = {}
        """Each with its folder and its unit."""
        self.totals: list[Total] = []
        self.site_totals: list[Total] = []
        """Both have the asking ledger's too."""
        self.unread: list[Path] = []
        self.orphans: list[tuple[Path, str]] = []
        """Folders that paid for a table that is gone, and is not known to be this one."""
        self._table = own.path(own.last)
        self._names = {plain(self._table): math.inf}
        found = {real(place) / each.name for place in places for each in place.glob("*.hushtally")}
        others = dict(self._histories(sorted(each for each in found if real(each) != real(folder))))
        for history in others.values():
            self._recognise(own, read, history)
        self._follow([own, *others.values()], 0 if is_gone(self._table) else read.at)
        for history in own, *others.values():
            self.totals += (each for each in history.totals if self._covers(history, each))
            self.site_totals += (e for e in history.site_totals if self._covers(history, e))
        for place, history in others.items():
            last = history.path(history.last)
            if any(self._covers(history, span.read) for span in history.spans):
                self._gather(place)
            elif history.spans and is_gone(last):
                self.orphans.append((place, last.name))

    def _recognise(self, own: History, read: Version, other: History) -> None:
        """Finds the names under which `other` saw this very file, or the one that was `read`."""
        for each in other.holding(own.last.stamp):
            own.moved_from(other.path(each), each.at)
        if (seen := other.holding(read.stamp)) and read.stamp != stamp_of(self._table):
            self._names |= {plain(other.path(each)): math.inf for each in seen}

    def _follow(self, histories: list[History], read_at: float) -> None:
        """Finds this table's earlier names, and those that its rows have had since `read_at`."""
        renames = [
            (each.home / old, each.home / new, at)
            for each in histories
            for old, new, at, _ in each.renames
        ]
        renames.sort(key=lambda each: -each[2])  # so that one pass walks a whole chain back
        before = None
        while before != self._names:
            before = dict(self._names)
            for old, new, at in renames:
                if at <= self.until(new):
                    self._names[plain(old)] = max(at, self.until(old))
                if read_at <= at <= self.until(old):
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
            ours = {span for span in history.spans if self._covers(history, span.read)}
            for charge, span in history.charges(book):
                if span in ours:
                    self.charges[charge] = folder, span.unit

    def _covers(self, history: History, seen: Version | Total) -> bool:
        return seen.at <= self.until(history.path(seen))

    def until(self, path: Path) -> float:
        """When `path` last was a name of this table. 0 if it never was."""
        return math.inf if is_same(path, self._table) else self._names.get(plain(path), 0)

    @contextmanager
    def _reading(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except (HushtallyError, OSError):
            self.unread.append(folder)
