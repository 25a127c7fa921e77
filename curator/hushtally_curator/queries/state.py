"""A dataset's folder: its ledger, and the snapshot that the ledger names."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from hushtally.errors import HushtallyError, InputError
from hushtally_curator import ledger
from hushtally_curator.queries import snapshots
from hushtally_curator.schema import Schema
from hushtally_files.paths import is_same, is_there

LEDGER, IN_USE = "ledger.db", "in-use"
COUNT = "count "  # begins the name of each note of a count that was paid for

_SNAPSHOT = "snapshot"


class State:
    def __init__(self, dataset: Path) -> None:
        self.folder = dataset.with_name(f"{dataset.name.removesuffix('.toml')}.hushtally")
        self._lock = threading.Lock()
        self._open: tuple[str, snapshots.Connection] | None = None

    @contextmanager
    def book(self, *, write: bool = True) -> Iterator[ledger.Book]:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        path, mark = self.folder / LEDGER, self.folder / IN_USE
        if mark.exists() and not (path.exists() and path.stat().st_size):
            raise ledger.LedgerError(
                f"The ledger {path} is gone, so what was spent is unknown. Restore a backup."
            )
        with ledger.opened(path, write=write or not mark.exists()) as book:
            yield book
        if not mark.exists():
            mark.touch()

    def snapshot(self, schema: Schema, *, owner: bool = True) -> str:
        """The current one's name. The first is taken now, if there is none."""
        with self.book(write=False) as book:
            noted = book.note(_SNAPSHOT)
        if noted is None:
            try:
                self.refresh(schema, only_if_none=True)
            except InputError:
                if owner:
                    raise
                raise HushtallyError(  # the cause may quote a cell
                    "The table cannot be read. The owner must run: hushtally table refresh"
                ) from None
            return self.snapshot(schema)
        name, reading, *taken_from = json.loads(noted)
        if reading != schema.reading:
            raise HushtallyError(
                "The dataset's columns or people have changed since its snapshot was taken."
                " The owner must run: hushtally table refresh"
            )
        # A source that is gone was renamed, and the snapshot is still of the same rows.
        sources = (self.folder.parent / each for each in taken_from)
        if any(is_there(each) and not is_same(each, schema.table) for each in sources):
            raise HushtallyError(
                "The dataset's source is another file than its snapshot was taken from."
                " The owner must run: hushtally table refresh"
            )
        return str(name)

    def refresh(self, schema: Schema, *, only_if_none: bool = False) -> snapshots.Refreshed:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        unused: str | None = f"{os.urandom(8).hex()}.duckdb"
        name = str(unused)
        try:
            taken = snapshots.take(schema, self.folder / name)
            with self.book() as book:
                noted = book.note(_SNAPSHOT)
                if noted and only_if_none:
                    return taken
                source = os.path.relpath(schema.table, self.folder.parent)
                book.set_note(_SNAPSHOT, json.dumps([name, schema.reading, source]))
                book.forget_notes(COUNT)
                book.record(ledger.OWNER, "refreshed", schema.table.name)
                unused = None  # the commit may yet succeed, whatever is raised
            unused = noted and json.loads(noted)[0]
            return taken
        finally:
            if unused:
                (self.folder / unused).unlink(missing_ok=True)

    def connection(self, name: str) -> snapshots.Connection:
        with self._lock:
            if self._open is None or self._open[0] != name:
                try:  # the last one closes by itself, once no query is using it
                    self._open = name, snapshots.connect(self.folder / name)
                except duckdb.Error:
                    raise HushtallyError(
                        "The snapshot is being replaced, or is damaged. Try again; if that fails,"
                        " the owner must run: hushtally table refresh"
                    ) from None
            return self._open[1]

    def close(self) -> None:
        with self._lock:
            if self._open is not None:
                self._open[1].close()
            self._open = None
