"""Reads baskets of items. Each basket is matched independently against the public item list."""

import csv
import hashlib
import json
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hushtally_core.errors import InputError
from hushtally_core.settings import Settings
from hushtally_core.textfile import normal, read_list
from hushtally_curator.columns import Codes, as_text, is_unanswered, names_in
from hushtally_curator.frames import read_frame
from hushtally_curator.schema import Schema
from hushtally_federated.log import log
from hushtally_federated.rows import Table
from hushtally_files.columns import name_key
from hushtally_files.headerless import text_lines

MAX_ITEMS = 100_000
_LINES_LOOKED_AT = 1000

Items = str | PathLike[str] | Sequence[str]


@dataclass(frozen=True)
class Baskets:
    public: str
    """A digest of the item list, which a site and its coordinator must agree on."""
    held: csr_array
    """A row for each basket and a column for each item, with 1 where the basket has the item."""
    unit: str | None = None
    """The column of basket ids, or None if each line of the file is a basket."""

    def __len__(self) -> int:
        return int(self.held.shape[0])

    def take(self, places: Codes) -> "Baskets":
        return replace(self, held=self.held[places])


class BasketReader:
    """Reads one basket per line or, given `basket` and `item` columns, one item per table row."""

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
        if own and own.fields and self._columns and not own.person:
            raise InputError(
                f"{own.path.name} has a budget for rows, and this ε is for baskets. Add"
                f' person = "{self._columns[0]}" and max_rows to it.'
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
        self._check_unlisted(where, len(rows), unlisted)
        ones = np.ones(len(rows), np.int32)
        held = csr_array((ones, (rows, slots)), shape=(size, len(self.items)))
        held.data[:] = 1  # `csr_array` summed the entries of an item that a basket repeats.
        return Baskets(self.public, held, self._columns[0] if self._columns else None)

    def _check_unlisted(self, where: str, listed: int, unlisted: Counter[str]) -> None:
        """Refuses or warns of a file with many unlisted items, before any ε is spent on it."""
        folded = {name.casefold(): name for name in self.items}
        near = Counter({name: n for name, n in unlisted.items() if name.casefold() in folded})
        if near.total() > listed / 20:
            name = near.most_common(1)[0][0]
            raise InputError(
                f"{where}: {name!r:.40} differs from the listed {folded[name.casefold()]!r:.40}"
                " only in case. Make them the same."
            )
        example = f", such as {unlisted.most_common(1)[0][0]!r:.40}," if unlisted else ""
        if not listed:
            raise InputError(
                f"{where}: none of its items{example} is in the list, which begins with"
                f" {self.items[0]!r:.60}. The list must have one item a line."
                + " For a table with a row for each item, give --basket and --item."
                * (not self._columns)
            )
        if unlisted.total() > listed / 20:
            count = f"{unlisted.total():,} items{example}"
            log.warning("%s: %s are not in the list, and are left out.", where, count)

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
        start = list(map(self._split, islice(lines, _LINES_LOOKED_AT)))
        self._refuse_table(start, table)
        for row, names in enumerate(chain(start, map(self._split, lines))):
            for name in names:
                yield row, name

    def _split(self, line: str) -> list[str]:
        """Uses the delimiter that finds the most listed items. No other line affects the choice."""
        if normal(line) in self._slots:
            return [line]
        marks = [mark for mark in ",;\t| " if mark in line]
        readings = [next(csv.reader([line], delimiter=m, skipinitialspace=True)) for m in marks]
        readings += [re.split(r"[,;\t|]", line)] * (len(marks) != 1)
        cleaned = ([cell.strip() for cell in cells] for cells in readings)
        return max(cleaned, key=lambda names: sum(normal(name) in self._slots for name in names))

    def _refuse_table(self, lines: list[list[str]], table: Table) -> None:
        """Refuses a table with one item per row. Read as baskets, ε would protect only one item."""
        if len(lines) < 3 or len({*map(len, lines)}) > 1 or len(lines[0]) < 2:
            return
        listed = np.array([[normal(name) in self._slots for name in names] for names in lines])
        if listed[0].any() and not listed[1:].any():
            raise InputError(
                f"{table}: only the first line holds listed items, as in a table with a column for"
                " each. Write each basket's items on its line instead."
            )
        varied = [all(column) and len(set(column)) > 1 for column in zip(*lines, strict=True)]
        ids = (listed.mean(axis=0) < 0.1) & varied
        header = all(lines[0]) and not listed[0].any()
        if listed.any() and (ids.any() or header):
            raise InputError(
                f"{table} looks like a table with a row for each item, where ε would cover only a"
                " row. Give it a header, and name its columns with --basket and --item. If each"
                " line is a whole basket, remove any header and ids."
            )
