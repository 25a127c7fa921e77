"""Reads a table as numbers. Each cell is read independently, so one row can change no other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from hushtally_core.errors import InputError
from hushtally_curator.cells import misread, read_cells, rows_within
from hushtally_curator.columns import Codes, Floats
from hushtally_curator.frames import read_frame
from hushtally_curator.schema import Field, Schema
from hushtally_federated.log import log

Table: TypeAlias = str | PathLike[str] | pd.DataFrame

MAX_CLASSES = 100


@dataclass(frozen=True)
class Task:
    """The column to predict and the columns to predict it from. All of this is public."""

    inputs: tuple[Field, ...]
    label: Field
    decimal: str = "."

    @classmethod
    def of(cls, schema: Schema, label: str) -> Self:
        wanted = schema.field(label)
        if not 2 <= len(wanted.categories) <= MAX_CLASSES:
            raise InputError(
                f"The label {wanted.name!r} needs from 2 to {MAX_CLASSES} categories."
                f" List them in {schema.path}, as in categories = [0, 1]."
            )
        if len(schema.fields) < 2:
            raise InputError(f"{schema.path} declares only the label. Add columns to predict from.")
        return cls.among(schema.fields, wanted.name, schema.decimal)

    @classmethod
    def among(cls, fields: Sequence[Field], label: str, decimal: str = ".") -> Self:
        (wanted,) = (each for each in fields if each.name == label and each.categories)
        return cls(tuple(each for each in fields if each != wanted), wanted, decimal)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.label.categories


@dataclass(frozen=True)
class Rows:
    fields: tuple[Field, ...]
    cells: Floats
    """Each is a number or a category's index: NaN if empty, and -1 for an unlisted category."""
    unit: str | None = None
    """The column that identifies a person, if ε protects people and not rows."""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def public(self) -> dict[str, Any]:
        return public_schema(self.fields, bool(self.unit))

    def take(self, places: Codes) -> "Rows":
        return replace(self, cells=self.cells[places])

    def columns(self, fields: Sequence[Field]) -> Floats:
        names = [each.name for each in self.fields]
        return self.cells[:, [names.index(each.name) for each in fields]]

    def labelled(self, task: Task) -> tuple[Floats, Codes]:
        """The inputs and the class of each row that has a class."""
        labels = self.columns([task.label])[:, 0]
        return self.columns(task.inputs)[labels >= 0], labels[labels >= 0].astype(np.intp)


def public_schema(fields: Sequence[Field], by_person: bool) -> dict[str, Any]:
    """The description of the table that a site and its coordinator must agree on."""
    return {"columns": fields_to_json(fields), "by_person": by_person}


def fields_to_json(fields: Sequence[Field]) -> list[dict[str, Any]]:
    return [
        {"name": each.name, "range": list(each.range), "bins": list(each.bins)}
        if each.range
        else {"name": each.name, "categories": list(each.categories)}
        for each in fields
    ]


def fields_from_json(columns: Sequence[dict[str, Any]]) -> tuple[Field, ...]:
    def field(place: int, column: dict[str, Any]) -> Field:
        if "range" not in column:
            return Field(str(column["name"]), place, None, tuple(map(str, column["categories"])))
        low, high = map(float, column["range"])
        return Field(str(column["name"]), place, (low, high), (), tuple(map(float, column["bins"])))

    return tuple(field(place, column) for place, column in enumerate(columns))


def read_rows(
    table: Table, fields: Sequence[Field], decimal: str, person: str | None = None
) -> Rows:
    """With a `person` column, one random row of each person is kept, so ε protects the person."""
    names = [each.name for each in fields]
    if isinstance(table, pd.DataFrame):
        frame, where = table, "The table"
    else:
        frame = read_frame(table, expect=(*names, *filter(None, [person])))
        where = Path(table).name
    columns, readings = zip(*(read_cells(frame, each, decimal) for each in fields), strict=True)
    for field, reading in zip(fields, readings, strict=True):
        if problem := misread(field, reading, len(frame)):
            miscased = str(reading.example).casefold() in map(str.casefold, field.categories)
            if field.range or miscased or reading.unreadable == len(frame) - reading.empty:
                raise InputError(f"{where}: {problem}")  # before any ε is spent on it
            log.warning("%s: %s", where, problem)
        elif reading.clamped > len(frame) / 20:
            outside = f"{reading.clamped:,} cells of {field.name} are outside its range"
            log.warning("%s: %s, and count as its ends.", where, outside)
    cells = np.column_stack(columns)
    kept = cells[rows_within(frame, person, 1)[1]] if person else cells
    return Rows(tuple(fields), kept, person)


def row_reader(schema: Schema) -> Callable[[Table, Schema | None], Rows]:
    """Reads the columns of `schema`. A site's own dataset file sets its decimal mark and person."""

    def read(table: Table, own: Schema | None) -> Rows:
        return read_rows(table, schema.fields, (own or schema).decimal, (own or schema).person)

    return read
