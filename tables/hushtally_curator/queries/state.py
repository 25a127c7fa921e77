"""A dataset's folder: its ledger, and the snapshot that the ledger names."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from hushtally_core.errors import HushtallyError, InputError
from hushtally_curator.budget import ledger
from hushtally_curator.budget.versions import Version, version_of
from hushtally_curator.queries import snapshots
from hushtally_curator.schema import Schema
from hushtally_files.paths import is_same

LEDGER = "ledger.db"
COUNT = "count "  # begins the name of each note of a count that was paid for

_SNAPSHOT = "snapshot"
_IN_USE = "in-use"


def was_used(folder: Path) -> bool:
    return any(folder.glob(f"{_IN_USE}*"))  # also if the folder's files were gzipped


class State:
    def __init__(self, dataset: Path) -> None:
        self.folder = dataset.with_name(f"{dataset.name.removesuffix('.toml')}.hushtally")
        self._lock = threading.Lock()
        self._open: tuple[str, snapshots.Connection] | None = None

    @contextmanager
    def book(self, *, write: bool = True) -> Iterator[ledger.Book]:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        path, mark = self.folder / LEDGER, self.folder / _IN_USE
        if was_used(self.folder) and not (path.exists() and path.stat().st_size):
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
        name, *taken = json.loads(noted)
        if taken[:2] != [schema.reading, self._named(schema.table)]:
            raise HushtallyError(
                "The dataset's source, columns or people have changed since its snapshot was taken."
                " The owner must run: hushtally table refresh"
            )
        return str(name)

    def table(self, schema: Schema) -> tuple[Path, Version | None]:
        """The one that answers come from, and how it was when the snapshot was taken.

        If `source` is a link, that may have moved on since.
        """
        with self.book(write=False) as book:
            noted = json.loads(book.note(_SNAPSHOT) or "[]")
        if noted[2:3] != [self._named(schema.table)]:
            return schema.table, None
        read = Version(*noted[3:])
        taken = self.folder.parent / read.table
        return schema.table if is_same(taken, schema.table) else taken, read

    def _named(self, table: Path) -> str:
        return os.path.relpath(table, self.folder.parent)

    def refresh(self, schema: Schema, *, only_if_none: bool = False) -> snapshots.Refreshed:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        unused: str | None = f"{os.urandom(8).hex()}.duckdb"
        name, source = str(unused), self._named(schema.table)
        read = version_of(schema.table, self.folder.parent)
        try:
            taken = snapshots.take(schema, self.folder / name)
            with self.book() as book:
                noted = book.note(_SNAPSHOT)
                if noted and only_if_none:
                    return taken
                book.set_note(_SNAPSHOT, json.dumps([name, schema.reading, source, *read]))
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
