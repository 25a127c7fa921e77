"""Reads baskets. Each is read on its own, against the public list of items."""

import csv
import hashlib
import json
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hushtally.errors import InputError
from hushtally.settings import Settings
from hushtally.textfile import normal, read_list
from hushtally_curator.columns import Codes, as_text, is_unanswered, names_in
from hushtally_curator.frames import read_frame
from hushtally_curator.schema import Schema
from hushtally_federated.rows import Table, log
from hushtally_files.columns import name_key
from hushtally_files.headless import text_lines

MAX_ITEMS = 100_000

Items = str | PathLike[str] | Sequence[str]


@dataclass(frozen=True)
class Baskets:
    public: str
    """A digest of the items."""
    held: csr_array
    """A row for each basket, with 1 under each of its items."""

    def __len__(self) -> int:
        return int(self.held.shape[0])

    def take(self, places: Codes) -> "Baskets":
        return replace(self, held=self.held[places])


class BasketReader:
    """A basket on each line; or with `basket` and `item`, a table with a row for each item."""

    def __init__(self, items: Items, basket: str | None, item: str | None) -> None:
        if (basket is None) != (item is None):
            raise InputError("--basket and --item go together. Give both, or neither.")
        named = Path(items) if isinstance(items, str | PathLike) else None
        listed = list(items) if isinstance(items, Iterable) and not named else []
        settings = Settings(
            {"items": read_list(named) if named else listed}, named or Path("items")
        )
        # Sorted, so that two sites' lists agree in whatever order they were written.
        self.items = sorted(settings.entries("items", MAX_ITEMS))
        self.public = hashlib.sha256(json.dumps(self.items).encode()).hexdigest()
        self._slots = {name: slot for slot, name in enumerate(self.items)}
        self._columns = (basket, item) if basket is not None and item is not None else None

    def __call__(self, table: Table, own: Schema | None) -> Baskets:
        where = "The table" if isinstance(table, pd.DataFrame) else Path(table).name
        if own and own.person and name_key(own.person) != name_key((self._columns or [""])[0]):
            raise InputError(
                f"{own.path.name} promises ε for each {own.person}, so each must have one basket."
                f" Give --basket {own.person}."
            )
        pairs = self._pairs(table, *self._columns) if self._columns else self._lines(table)
        rows, slots, unlisted, size = array("q"), array("q"), Counter[str](), 0
        for row, name in pairs:
            size = max(size, row + 1)
            if (slot := self._slots.get(normal(name))) is not None:
                rows.append(row)
                slots.append(slot)
            elif name:
                unlisted[name] += 1
        example = f", such as {unlisted.most_common(1)[0][0]!r:.40}," if unlisted else ""
        if not rows:
            fix = "" if self._columns else " For a row to each item, give --basket and --item."
            raise InputError(
                f"{where}: none of its items{example} is in the list. Check both.{fix}"
            )
        if unlisted.total() > len(rows) / 20:
            count = f"{unlisted.total():,} items{example}"
            log.warning("%s: %s are not in the list, and are left out.", where, count)
        ones = np.ones(len(rows), np.int32)
        held = csr_array((ones, (rows, slots)), shape=(size, len(self.items)))
        held.data[:] = 1  # an item that a basket repeats was added up
        return Baskets(self.public, held)

    def _pairs(self, table: Table, basket: str, item: str) -> Iterator[tuple[int, str]]:
        known = isinstance(table, pd.DataFrame)
        frame = table if known else read_frame(table, expect=(basket, item))
        baskets, items = (as_text(frame, names_in(frame, name)[0]) for name in (basket, item))
        named = np.array([not is_unanswered(text) for text in baskets.texts], bool)
        kept, places = named[baskets.codes], named.cumsum() - 1
        names = map(items.texts.__getitem__, items.codes[kept].tolist())
        return zip(places[baskets.codes[kept]].tolist(), names, strict=True)

    def _lines(self, table: Table) -> Iterator[tuple[int, str]]:
        if isinstance(table, pd.DataFrame):
            raise InputError("For a DataFrame, name its basket and item columns.")
        lines = (line for line in map(str.strip, text_lines(Path(table))) if line.strip(",;|\t "))
        for row, line in enumerate(lines):
            self._refuse_pairs(row, line, table)
            for name in self._split(line):
                yield row, name

    def _split(self, line: str) -> list[str]:
        """By the mark that finds the most listed items in this line, whatever other lines hold."""
        if normal(line) in self._slots:
            return [line]
        readings = [
            [cell.strip() for cell in next(csv.reader([line], delimiter=m, skipinitialspace=True))]
            for m in ",;\t| "
            if m in line or m == ","
        ]
        return max(readings, key=lambda names: sum(normal(name) in self._slots for name in names))

    def _refuse_pairs(self, row: int, line: str, table: Table) -> None:
        """Read as a basket a line, a table of items would make ε cover a row and not a basket."""
        names = [] if row else [name for name in self._split(line) if name]
        several = len(names) > 1 or any(mark in line for mark in ";\t|")
        if names and several and not any(normal(name) in self._slots for name in names):
            raise InputError(
                f"{table}: the first line holds no listed item, so it looks like a header. For a"
                " row to each item, give --basket and --item. For a basket a line, remove it."
            )
