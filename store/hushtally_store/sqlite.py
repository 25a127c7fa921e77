"""The embedded store. A batch is counted in the transaction that remembers its id, so reports
never reach the disk and there is no backlog.
"""

import os
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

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
_IDS_AT_A_TIME = 10_000  # keeps each hold of the write lock short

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
                folder / FILE, _LOCK_WAIT, isolation_level=None, check_same_thread=False
            )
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

    def revision(self) -> bytes:
        with self._transaction(write=False) as db:
            return bytes(db.execute("SELECT revision FROM store").fetchone()[0])

    def documents(self) -> dict[bytes, tuple[str, bool]]:
        with self._transaction(write=False) as db:
            rows = db.execute("SELECT fingerprint, document, retired FROM definition").fetchall()
        return {fingerprint: (document, bool(retired)) for fingerprint, document, retired in rows}

    def put_document(self, fingerprint: bytes, document: str) -> None:
        self._revise(
            """INSERT INTO definition (document, fingerprint) VALUES (?, ?)
               ON CONFLICT (fingerprint) DO UPDATE SET document = excluded.document""",
            (document, fingerprint),
        )

    def set_retired(self, fingerprint: bytes, retired: bool) -> None:
        self._revise(
            "UPDATE definition SET retired = ? WHERE fingerprint = ?", (retired, fingerprint)
        )

    def _revise(self, statement: str, values: tuple[object, bytes]) -> None:
        with self._transaction() as db:
            db.execute(statement, values)
            db.execute("UPDATE store SET revision = randomblob(8)")

    def append(self, batches: Sequence[CheckedBatch]) -> None:
        fresh: defaultdict[tuple[Series, Layout], list[bytes]] = defaultdict(list)
        with self._transaction() as db:
            for batch in batches:
                key = (batch.closes, batch.id)
                if db.execute(
                    "INSERT OR IGNORE INTO batch (closes, id) VALUES (?, ?)", key
                ).rowcount:
                    fresh[batch.series, batch.layout].append(batch.reports)
            for (series, layout), reports in fresh.items():
                joined = b"".join(reports)
                _add(
                    db,
                    _key(series, ""),
                    len(joined) // layout.width,
                    pages.of_reports(layout, joined),
                )

    def tallies(
        self,
        fingerprint: bytes,
        layout: Layout,
        since: int = 0,
        before: int = END_OF_TIME,
        *,
        named: bool = False,
    ) -> Iterator[Tally]:
        with self._transaction(write=False) as db:
            keys = db.execute(
                """SELECT fingerprint, start, labels, origin FROM tally
                   WHERE fingerprint = ? AND start >= ? AND start < ? ORDER BY start, labels""",
                (fingerprint, since, before),
            ).fetchall()
        for key in keys:
            with self._transaction(write=False) as db:
                query = (
                    f"SELECT number, cells FROM page JOIN tally ON id = tally WHERE {_ONE_TALLY}"
                )
                counts = pages.join(layout, db.execute(query, key).fetchall())
            yield Tally(Series(*key[:3]), key[3] or (self._origin if named else ""), counts)

    def report_count(self, fingerprint: bytes) -> int:
        with self._transaction(write=False) as db:
            query = "SELECT coalesce(sum(reports), 0) FROM tally WHERE fingerprint = ?"
            return int(db.execute(query, (fingerprint,)).fetchone()[0])

    def merge(self, tally: Tally) -> int:
        key = _key(tally.series, "" if tally.origin == self._origin else tally.origin)
        with self._transaction() as db:
            kept = db.execute(f"SELECT reports FROM tally WHERE {_ONE_TALLY}", key).fetchone()
            gained = max(0, counting.total(tally.counts) - int(kept[0] if kept else 0))
            if gained:
                db.execute(f"DELETE FROM tally WHERE {_ONE_TALLY}", key)
                _add(db, key, counting.total(tally.counts), pages.split(tally.counts))
        return gained

    def ids(self) -> Iterator[tuple[int, list[bytes]]]:
        after = (0, b"")
        while True:
            with self._transaction(write=False) as db:
                rows = db.execute(
                    """SELECT closes, id FROM batch WHERE (closes, id) > (?, ?)
                       ORDER BY closes, id LIMIT ?""",
                    (*after, _IDS_AT_A_TIME),
                ).fetchall()
            if not rows:
                return
            closes = rows[0][0]
            ids = [batch for its_close, batch in rows if its_close == closes]
            yield closes, ids
            after = (closes, ids[-1])

    def remember(self, closes: int, ids: Sequence[bytes]) -> None:
        with self._transaction() as db:
            db.executemany(
                "INSERT OR IGNORE INTO batch (closes, id) VALUES (?, ?)", [(closes, i) for i in ids]
            )

    def delete_tallies(self, fingerprint: bytes, before: int) -> None:
        with self._transaction() as db:
            db.execute(
                "DELETE FROM tally WHERE fingerprint = ? AND start < ?", (fingerprint, before)
            )

    def tidy(self) -> None:
        deleted = _IDS_AT_A_TIME
        while deleted == _IDS_AT_A_TIME:
            with self._transaction() as db:
                deleted = db.execute(
                    """DELETE FROM batch WHERE (closes, id) IN (
                           SELECT closes, id FROM batch WHERE closes < ? LIMIT ?)""",
                    (self.clock() - ID_MARGIN, _IDS_AT_A_TIME),
                ).rowcount
            time.sleep(0.001)  # lets a waiting commit in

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
    where = "WHERE tally = ? AND number = ?"
    for number, cells in split.items():
        if old := db.execute(f"SELECT cells FROM page {where}", (tally, number)).fetchone():
            db.execute(
                f"UPDATE page SET cells = ? {where}", (pages.add(old[0], cells), tally, number)
            )
        else:
            db.execute(
                "INSERT INTO page (tally, number, cells) VALUES (?, ?, ?)", (tally, number, cells)
            )
