"""Reads what other ledgers have paid for one table."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hushtally.errors import HushtallyError
from hushtally_curator.ledger import Charge, opened
from hushtally_curator.queries.history import History
from hushtally_curator.queries.state import IN_USE, LEDGER
from hushtally_files.paths import is_same


class Nearby:
    def __init__(self, table: Path, own: History, folder: Path, places: Iterable[Path]) -> None:
        """`own` and `folder` are the asking ledger's. The others are looked for in `places`."""
        self.charges: dict[Charge, tuple[Path, str]] = {}
        """Each with its folder and its unit."""
        self.totals: list[tuple[float, str]] = []
        self.unread: list[Path] = []
        self._table, self._names = table, {_spelt(table.resolve()): math.inf}
        # Not `resolve`, for which a link that loops is an error.
        found = {os.path.realpath(each) for place in places for each in place.glob("*.hushtally")}
        others = dict(self._histories(map(Path, sorted(found - {os.path.realpath(folder)}))))
        kin, rest = [own], list(others.values())
        while kin:  # each ledger of this table may know an earlier name, which shows another one
            for history in kin:
                for name, until in history.former.items():
                    spelt = _spelt(history.home / name)
                    self._names[spelt] = max(until, self._names.get(spelt, 0))
            kin = [each for each in rest if each.table and self._until(each.home / each.table)]
            rest = [each for each in rest if each not in kin]
            self.totals += [
                each.total
                for each in kin
                if each.total and each.total[0] <= self._until(each.home / each.table)
            ]
        for place, history in others.items():
            if any(self._until(history.home / span.table) for span in history.spans):
                self._gather(place)

    def _histories(self, folders: Iterable[Path]) -> Iterator[tuple[Path, History]]:
        for folder in folders:
            with self._reading(folder):
                if (path := folder / LEDGER).is_file() and path.stat().st_size:
                    with opened(path, write=False) as book:
                        history = History.read(book, folder.parent)
                    yield folder, history
                elif (folder / IN_USE).exists():
                    self.unread.append(folder)

    def _gather(self, folder: Path) -> None:
        with self._reading(folder), opened(folder / LEDGER, write=False) as book:
            history = History.read(book, folder.parent)
            until = {span: self._until(history.home / span.table) for span in history.spans}
            for charge, span in history.charges(book):
                if charge.at <= until[span]:
                    self.charges[charge] = folder, span.unit

    def _until(self, path: Path) -> float:
        """When `path` last was a name of this table. 0 if it never was."""
        try:
            return math.inf if is_same(path, self._table) else self._names.get(_spelt(path), 0)
        except (OSError, RuntimeError):  # out of reach, so it is some other file
            return 0

    @contextmanager
    def _reading(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except (HushtallyError, OSError):
            self.unread.append(folder)


def _spelt(table: Path) -> str:
    return os.path.normpath(table).removesuffix(".gz")
