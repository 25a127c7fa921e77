"""The embedded store: one SQLite file in a folder.

The transaction that records a batch's id also counts its reports. So there is no backlog, and
single reports never reach the disk.
"""

import os
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hushtally_core.clock import Clock
from hushtally_core.errors import InputError
from hushtally_core.layout import Layout
from hushtally_store import counting, pages
from hushtally_store.interface import (
    END_OF_TIME,
    FORMAT,
    ID_MARGIN,
    CheckedBatch,
    Series,
    Store,
    StoreError,
    Tally,
    wrong_format,
)

FILE = "store.sqlite3"
APPLICATION_ID = int.from_bytes(b"htst")
_LOCK_WAIT = 10.0
_IDS_AT_A_TIME = 10_000  # so that no transaction holds the lock for long

_SCHEMA = (
    "CREATE TABLE store (origin TEXT NOT NULL, revision BLOB NOT NULL)",
    """CREATE TABLE definition (
        fingerprint BLOB PRIMARY KEY, document TEXT NOT NULL,
        retired INTEGER NOT NULL DEFAULT 0)""",
    "CREATE TABLE batch (closes INTEGER, id BLOB, PRIMARY KEY (closes, id)) WITHOUT ROWID",
    """CREATE TABLE tally (
        id INTEGER PRIMARY KEY, fingerprint BLOB, start INTEGER, labels TEXT, origin TEXT,
        reports INTEGER NOT NULL, UNIQUE (fingerprint, start, labels, origin))""",
    """CREATE TABLE page (
        tally INTEGER REFERENCES tally ON DELETE CASCADE, number INTEGER, cells BLOB NOT NULL,
        UNIQUE (tally, number))""",
)
_ONE_TALLY = "fingerprint = ? AND start = ? AND labels = ? AND origin = ?"
_ADD_ID = "INSERT OR IGNORE INTO batch (closes, id) VALUES (?, ?)"


class SqliteStore(Store):
    def __init__(self, folder: Path, clock: Clock, *, create: bool) -> None:
        self.name, self.clock = str(folder), clock
        self._lock = threading.Lock()
        with self._errors():
            if folder.exists() and not folder.is_dir():
                raise InputError(f"{folder} is a file. A store is a folder or a redis:// URL.")
            if not create and not (folder / FILE).exists():
                raise InputError(
                    f"There is no store in {folder}. Give the --store that `hushtally serve` used."
                )
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(
                folder / FILE, timeout=_LOCK_WAIT, isolation_level=None, check_same_thread=False
            )
            self._db.create_function("add_pages", 2, pages.add)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        stamp = "SELECT * FROM pragma_application_id, pragma_user_version"
        with self._errors():
            self._db.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON"
            )
            new = self._db.execute("SELECT count() FROM sqlite_master").fetchone() == (0,)
        with self._transaction(write=new) as db:
            if new and db.execute(stamp).fetchone() == (0, 0):
                for statement in _SCHEMA:
                    db.execute(statement)
                db.execute("INSERT INTO store VALUES (?, x'')", (os.urandom(8).hex(),))
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {FORMAT}")
            owner, version = db.execute(stamp).fetchone()
            if owner != APPLICATION_ID:
                raise StoreError(f"{FILE} in {self.name} is not hushtally's. Use another folder.")
            if version != FORMAT:
                raise wrong_format(self.name, version)
            (self._origin,) = db.execute("SELECT origin FROM store").fetchone()
        deadline = time.monotonic() + _LOCK_WAIT
        with self._errors():
            while True:  # SQLite does not wait for the lock that this pragma needs
                try:
                    self._db.execute("PRAGMA journal_mode = WAL")
                    return
                except sqlite3.OperationalError as error:
                    if "locked" not in str(error) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"The store {self.name} cannot be used: {error}. Check the folder's permissions"
                " and free space, or restore it from a backup."
            ) from None

    @contextmanager
    def _transaction(self, *, write: bool = True) -> Iterator[sqlite3.Connection]:
        with self._lock, self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield self._db

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._transaction(write=False) as db:
            return db.execute(query, values).fetchall()

    def revision(self) -> bytes:
        return bytes(self._select("SELECT revision FROM store")[0][0])

    def stored_definitions(self) -> dict[bytes, tuple[str, bool]]:
        rows = self._select("SELECT fingerprint, document, retired FROM definition")
        return {fingerprint: (document, bool(retired)) for fingerprint, document, retired in rows}

    def save_definition(self, fingerprint: bytes, document: str) -> None:
        self._change_definitions(
            """INSERT INTO definition (document, fingerprint) VALUES (?, ?)
               ON CONFLICT (fingerprint) DO UPDATE SET document = excluded.document""",
            (document, fingerprint),
        )

    def set_retired(self, fingerprint: bytes, retired: bool) -> None:
        statement = "UPDATE definition SET retired = ? WHERE fingerprint = ?"
        self._change_definitions(statement, (retired, fingerprint))

    def _change_definitions(self, statement: str, values: tuple[object, bytes]) -> None:
        with self._transaction() as db:
            db.execute(statement, values)
            db.execute("UPDATE store SET revision = randomblob(8)")

    def append(self, batches: Sequence[CheckedBatch]) -> None:
        fresh: defaultdict[tuple[Series, Layout], list[bytes]] = defaultdict(list)
        with self._transaction() as db:
            for batch in batches:
                if db.execute(_ADD_ID, (batch.closes, batch.id)).rowcount:
                    fresh[batch.series, batch.layout].append(batch.reports)
            for (series, layout), reports in fresh.items():
                joined = b"".join(reports)
                count = len(joined) // layout.width
                _add(db, _key(series, ""), count, pages.of_reports(layout, joined))

    def tallies(
        self,
        fingerprint: bytes,
        layout: Layout,
        since: int = 0,
        before: int = END_OF_TIME,
        *,
        with_origin: bool = False,
    ) -> Iterator[Tally]:
        keys = """SELECT fingerprint, start, labels, origin FROM tally
                  WHERE fingerprint = ? AND start >= ? AND start < ? ORDER BY start, labels"""
        its_pages = f"SELECT number, cells FROM page JOIN tally ON id = tally WHERE {_ONE_TALLY}"
        for key in self._select(keys, fingerprint, since, before):
            counts = pages.join(layout, self._select(its_pages, *key))
            yield Tally(Series(*key[:3]), key[3] or (self._origin if with_origin else ""), counts)

    def report_count(self, fingerprint: bytes) -> int:
        query = "SELECT coalesce(sum(reports), 0) FROM tally WHERE fingerprint = ?"
        return int(self._select(query, fingerprint)[0][0])

    def merge(self, tally: Tally) -> int:
        key = _key(tally.series, "" if tally.origin == self._origin else tally.origin)
        with self._transaction() as db:
            kept = db.execute(f"SELECT reports FROM tally WHERE {_ONE_TALLY}", key).fetchone()
            gained = max(0, counting.total(tally.counts) - int(kept[0] if kept else 0))
            if gained:
                db.execute(f"DELETE FROM tally WHERE {_ONE_TALLY}", key)
                _add(db, key, counting.total(tally.counts), pages.split(tally.counts))
        return gained

    def batch_ids(self) -> Iterator[tuple[int, list[bytes]]]:
        query = """SELECT closes, id FROM batch WHERE (closes, id) > (?, ?)
                   ORDER BY closes, id LIMIT ?"""
        after = (0, b"")
        while rows := self._select(query, *after, _IDS_AT_A_TIME):
            closes = rows[0][0]
            ids = [batch for its_close, batch in rows if its_close == closes]
            yield closes, ids
            after = (closes, ids[-1])

    def remember_ids(self, closes: int, ids: Sequence[bytes]) -> None:
        with self._transaction() as db:
            db.executemany(_ADD_ID, [(closes, batch_id) for batch_id in ids])

    def delete_tallies(self, fingerprint: bytes, before: int) -> None:
        with self._transaction() as db:
            statement = "DELETE FROM tally WHERE fingerprint = ? AND start < ?"
            db.execute(statement, (fingerprint, before))

    def clean_up(self) -> None:
        deleted = _IDS_AT_A_TIME
        while deleted == _IDS_AT_A_TIME:
            with self._transaction() as db:
                deleted = db.execute(
                    """DELETE FROM batch WHERE (closes, id) IN (
                           SELECT closes, id FROM batch WHERE closes < ? LIMIT ?)""",
                    (self.clock() - ID_MARGIN, _IDS_AT_A_TIME),
                ).rowcount
            time.sleep(0.001)  # so that a waiting commit can take the lock

    def close(self) -> None:
        with self._lock:
            self._db.close()


def _key(series: Series, origin: str) -> tuple[bytes, int, str, str]:
    return series.fingerprint, series.start, series.labels, origin


def _add(
    db: sqlite3.Connection, key: tuple[bytes, int, str, str], reports: int, split: dict[int, bytes]
) -> None:
    db.execute(
        """INSERT INTO tally (fingerprint, start, labels, origin, reports) VALUES (?, ?, ?, ?, ?)
           ON CONFLICT (fingerprint, start, labels, origin)
           DO UPDATE SET reports = reports + excluded.reports""",
        (*key, reports),
    )
    (tally,) = db.execute(f"SELECT id FROM tally WHERE {_ONE_TALLY}", key).fetchone()
    db.executemany(
        """INSERT INTO page (tally, number, cells) VALUES (?, ?, ?)
           ON CONFLICT (tally, number) DO UPDATE SET cells = add_pages(cells, excluded.cells)""",
        [(tally, number, cells) for number, cells in split.items()],
    )
