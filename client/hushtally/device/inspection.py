"""Shows a device's owner what a state folder holds. It changes nothing."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from hushtally.device.budget import MICRO
from hushtally.device.folder import APPLICATION_ID, FORMAT
from hushtally_core.clock import Clock, system_clock
from hushtally_core.errors import InputError


@dataclass(frozen=True)
class Queued:
    metric: str
    period: str
    labels: dict[str, str]
    reports: int
    bytes: int
    held: bool  # until its period ends


@dataclass(frozen=True)
class Spent:
    metric: str
    period: str
    reports: int
    epsilon: float | None  # None for RAPPOR, where reports × ε is no bound
    lifetime_epsilon: float | None


@dataclass(frozen=True)
class AppState:
    app: str
    opted_out: bool
    queued: list[Queued]
    spent: list[Spent]


def inspect(folder: Path, clock: Clock = system_clock) -> list[AppState]:
    """Every app in `folder`, or in the folders within it."""
    apps = {
        file.with_suffix(".db")
        for pattern in ("*.secret", "*.optout", "*/*.secret", "*/*.optout")
        for file in folder.glob(pattern)
    }
    if not apps:
        cause = "holds no hushtally state" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {cause}. Give the state_dir of the app's Client.")
    return [_read(file, clock()) for file in sorted(apps)]


def _read(file: Path, now: float) -> AppState:
    state = AppState(file.stem, file.with_suffix(".optout").exists(), [], [])
    if not file.exists():
        return state
    try:
        # Not read-only: SQLite may have to roll back what a killed process left half done.
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=rw", uri=True)) as db:
            db.execute("BEGIN")
            stamp = db.execute("SELECT * FROM pragma_application_id, pragma_user_version")
            if stamp.fetchone() != (APPLICATION_ID, FORMAT):
                raise InputError(f"{file} is not in this version's format. Upgrade hushtally.")
            queued = db.execute(
                """SELECT metric, start, end, labels, sum(count), sum(length(reports)), max(seen)
                   FROM outbox GROUP BY metric, start, end, labels"""
            ).fetchall()
            spent = db.execute(
                """SELECT metric, start, end, reports, micro_epsilon, lifetime_epsilon FROM spend
                   ORDER BY metric, start"""
            ).fetchall()
    except sqlite3.Error as error:
        raise InputError(
            f"{file} cannot be read: {error}. Check its permissions. If it is damaged, the app"
            " starts a new one on its next run."
        ) from None
    for metric, start, end, labels, reports, size, seen in queued:
        period, held = _period(start, end), bool(seen) and end > now
        state.queued.append(Queued(metric, period, json.loads(labels), reports, size, held))
    for metric, start, end, reports, micro, lifetime in spent:
        total = None if lifetime else micro / MICRO
        state.spent.append(Spent(metric, _period(start, end), reports, total, lifetime))
    return state


def _period(start: int, end: int) -> str:
    """In ISO 8601."""
    form = {3600: "%Y-%m-%dT%HZ", 86_400: "%Y-%m-%d"}.get(end - start, "%G-W%V")
    return datetime.fromtimestamp(start, UTC).strftime(form)
