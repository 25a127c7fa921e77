"""Finds spending on a table in other ledgers, as when its dataset file was copied or renamed."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hushtally.errors import HushtallyError
from hushtally_curator.ledger import Cost
from hushtally_curator.queries.state import State
from hushtally_curator.schema import read_schema
from hushtally_files.output import priced


def spent_elsewhere(table: Path, own: State) -> Iterator[tuple[Path, Cost]]:
    """Each other folder, beside the table or beside `own`, whose ledger has paid for it."""
    places = (table.resolve().parent, own.folder.parent)
    folders = {each.resolve() for place in places for each in place.glob("*.hushtally")}
    for folder in sorted(folders - {own.folder.resolve()}):
        other, spent = State(folder.with_suffix(".toml")), Cost()
        # One that cannot be read may be another user's, or another table's.
        with suppress(HushtallyError, OSError, sqlite3.Error):
            if (other.folder / "ledger.db").is_file():
                with other.book(write=False) as book:
                    spent = book.spent() if book.note(other.table_note(table)) else spent
        if spent.epsilon:
            yield folder, spent


def told(table: Path, folder: Path, spent: Cost, own: State) -> str:
    amount = priced(float(spent.epsilon), float(spent.delta))
    return (
        f"{table.name} has spent {amount} in {os.path.relpath(folder)}, which"
        f" {os.path.relpath(own.folder)} does not count. If a dataset file was renamed or mistyped,"
        " put it back. Otherwise take that much off this budget, and move the first folder away."
    )


def other_budgets(dataset: Path) -> list[str]:
    """Warnings for the owner of a dataset file."""
    own, table = State(dataset.resolve()), read_schema(dataset.resolve()).table
    return [told(table, *each, own) for each in spent_elsewhere(table, own)]
