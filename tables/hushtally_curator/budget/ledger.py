"""The record of what has been spent, in SQLite. Costs are exact fractions, and they add up.

A charge and its answer are one row, written in a transaction that also checks the budget. So no
answer is shown before it is paid for, however many processes race or are killed.
"""

import hashlib
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from pathlib import Path

from hushtally_core.errors import HushtallyError, InputError

FORMAT = 1
OWNER = ""

_LOCK_WAIT = 60.0
_TABLES = (
    """CREATE TABLE entry (id INTEGER PRIMARY KEY, at REAL NOT NULL, analyst TEXT NOT NULL,
       outcome TEXT NOT NULL, question TEXT NOT NULL, epsilon TEXT NOT NULL, delta TEXT NOT NULL,
       key TEXT UNIQUE, answer TEXT)""",
    "CREATE TABLE attempt (analyst TEXT NOT NULL, at REAL NOT NULL)",
    "CREATE TABLE spent (analyst TEXT PRIMARY KEY, epsilon TEXT NOT NULL, delta TEXT NOT NULL)",
    "CREATE TABLE note (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE token (analyst TEXT PRIMARY KEY, digest BLOB NOT NULL UNIQUE)",
)


class BudgetError(InputError):
    """The budget cannot pay for this. Nothing was spent."""


class RateError(InputError):
    """The analyst has asked too often in the last hour. Nothing was spent."""


class LedgerError(HushtallyError):
    """The ledger cannot be used. The text has its path, so it is for the owner only."""


@dataclass(frozen=True)
class Cost:
    epsilon: Fraction = Fraction(0)
    delta: Fraction = Fraction(0)

    @staticmethod
    def parse(text: str) -> "Cost":
        return Cost(*map(Fraction, text.split()))

    @property
    def text(self) -> str:
        return f"{self.epsilon} {self.delta}"

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.epsilon + other.epsilon, self.delta + other.delta)

    def less(self, other: "Cost") -> "Cost":
        zero = Fraction(0)
        return Cost(max(self.epsilon - other.epsilon, zero), max(self.delta - other.delta, zero))

    def beyond(self, left: "Cost") -> tuple[str, float, float] | None:
        """The symbol of a part that `left` cannot pay, with what it asks and what there is."""
        parts = ("ε", self.epsilon, left.epsilon), ("δ", self.delta, left.delta)
        return next(((name, float(a), float(b)) for name, a, b in parts if a > b), None)


@dataclass(frozen=True)
class Charge:
    """Two are equal only if one ledger is a copy of the other, since `at` is to the microsecond."""

    entry: int
    at: float
    cost: Cost = field(compare=False)


@dataclass(frozen=True)
class Allowance:
    analyst: str
    most: Cost
    queries_per_hour: int


@dataclass(frozen=True)
class Entry:
    at: str
    analyst: str | None
    """None for the owner."""
    outcome: str
    """answered, repeated, refused or refreshed."""
    question: str
    epsilon: float
    delta: float


class Book:
    """The ledger, within one transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.elsewhere = Cost()
        """What the same table has paid in other ledgers."""

    def spent(self, analyst: str | None = None) -> Cost:
        """By one analyst, or in all."""
        rows = self._db.execute("SELECT * FROM spent WHERE ?1 IS NULL OR analyst = ?1", (analyst,))
        more = self.elsewhere if analyst is None else Cost()
        return sum((Cost(Fraction(e), Fraction(d)) for _, e, d in rows), more)

    def left(self, total: Cost, allowance: Allowance | None) -> Cost:
        shared = total.less(self.spent())
        own = allowance.most.less(self.spent(allowance.analyst)) if allowance else shared
        return Cost(min(shared.epsilon, own.epsilon), min(shared.delta, own.delta))

    def attempt(self, allowance: Allowance | None) -> None:
        """Counts toward the rate limit, before any work is done."""
        if allowance is None:
            return
        self._db.execute("DELETE FROM attempt WHERE at <= ?", (time.time() - 3600,))
        query = "SELECT count(*), min(at) FROM attempt WHERE analyst = ?"
        made, oldest = self._db.execute(query, (allowance.analyst,)).fetchone()
        if made >= allowance.queries_per_hour:
            raise RateError(
                f"The limit is {allowance.queries_per_hour:,} queries an hour."
                f" Try again in {(oldest + 3660 - time.time()) // 60:.0f} min."
            )
        self._db.execute("INSERT INTO attempt VALUES (?, ?)", (allowance.analyst, time.time()))

    def shortfall(self, cost: Cost, total: Cost, allowance: Allowance | None) -> BudgetError | None:
        if not (lack := cost.beyond(self.left(total, allowance))):
            return None
        name, asked, there = lack
        fix = "Ask for less" if there else "Only questions that were asked before are free"
        return BudgetError(
            f"This costs {name} = {asked:g}, and the budget has {there:g} left"
            f" {'of your allowance' if allowance else 'in all'}. Nothing was spent. {fix}."
        )

    def charge(self, analyst: str, question: str, cost: Cost, kept: tuple[str, str] | None) -> int:
        """`kept` is the answer's key and the answer. Returns the entry's number."""
        entry = self._enter(analyst, "answered", question, cost, *(kept or (None, None)))
        now = self.spent(analyst) + cost
        self._db.execute(
            "REPLACE INTO spent VALUES (?, ?, ?)", (analyst, str(now.epsilon), str(now.delta))
        )
        return entry

    def charges(self) -> list[Charge]:
        query = "SELECT id, at, epsilon, delta FROM entry WHERE outcome = 'answered' ORDER BY id"
        parse = cache(Cost.parse)
        return [Charge(entry, at, parse(f"{e} {d}")) for entry, at, e, d in self._db.execute(query)]

    def answer(self, key: str) -> str | None:
        found = self._db.execute("SELECT answer FROM entry WHERE key = ?", (key,)).fetchone()
        return found[0] if found else None

    def record(self, analyst: str, outcome: str, question: str) -> None:
        """Logs something that cost nothing."""
        self._enter(analyst, outcome, question, Cost(), None, None)

    def _enter(self, who: str, outcome: str, question: str, cost: Cost, *kept: str | None) -> int:
        cursor = self._db.execute(
            "INSERT INTO entry VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (time.time(), who, outcome, question, str(cost.epsilon), str(cost.delta), *kept),
        )
        return cursor.lastrowid or 0

    def entries(self, analyst: str | None = None, most: int = -1) -> list[Entry]:
        """The latest, in order."""
        rows = self._db.execute(
            """SELECT strftime('%Y-%m-%dT%H:%M:%SZ', at, 'unixepoch'), nullif(analyst, ''), outcome,
                      question, epsilon, delta
               FROM entry WHERE ?1 IS NULL OR analyst = ?1 ORDER BY id DESC LIMIT ?2""",
            (analyst, most),
        ).fetchall()
        return [
            Entry(at, who, outcome, question, float(Fraction(epsilon)), float(Fraction(delta)))
            for at, who, outcome, question, epsilon, delta in reversed(rows)
        ]

    def note(self, name: str) -> str | None:
        found = self._db.execute("SELECT value FROM note WHERE name = ?", (name,)).fetchone()
        return found[0] if found else None

    def set_note(self, name: str, value: str) -> None:
        self._db.execute("REPLACE INTO note VALUES (?, ?)", (name, value))

    def forget_notes(self, prefix: str) -> None:
        self._db.execute("DELETE FROM note WHERE substr(name, 1, length(?1)) = ?1", (prefix,))

    def new_token(self, analyst: str) -> str:
        """It replaces the last. Only its hash is kept."""
        token = secrets.token_hex(24)
        self._db.execute("REPLACE INTO token VALUES (?, ?)", (analyst, _digest(token)))
        return token

    def revoke(self, analyst: str) -> bool:
        return bool(self._db.execute("DELETE FROM token WHERE analyst = ?", (analyst,)).rowcount)

    def holder(self, token: str) -> str | None:
        query = "SELECT analyst FROM token WHERE digest = ?"
        found = self._db.execute(query, (_digest(token),)).fetchone()
        return found[0] if found else None


@contextmanager
def opened(path: Path, *, write: bool = True, wait: float = _LOCK_WAIT) -> Iterator[Book]:
    """One durable transaction, undone if the block raises. No two that `write` overlap."""
    try:
        with closing(sqlite3.connect(path, timeout=wait, isolation_level=None)) as db:
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if not (found := db.execute("PRAGMA user_version").fetchone()[0]):
                for statement in (*_TABLES, f"PRAGMA user_version = {FORMAT}"):
                    db.execute(statement)
            elif found != FORMAT:
                raise LedgerError(
                    f"The ledger {path} has format {found}, and this hushtally reads format"
                    f" {FORMAT}. Upgrade hushtally."
                )
            yield Book(db)
            db.execute("COMMIT")
    except sqlite3.Error as error:
        raise LedgerError(
            f"The ledger {path} cannot be used ({error}), so nothing is answered."
            " Check its disk and permissions, or restore it from a backup."
        ) from None


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode("utf-8", "replace")).digest()
