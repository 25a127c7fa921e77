"""What a dataset returns. docs/tables/queries.md explains each field."""

from dataclasses import dataclass

from hushtally_curator.budget.ledger import Entry
from hushtally_files.tabular import Rows, Tabular, rows_of


@dataclass(frozen=True)
class Value:
    name: str
    value: float | str
    low: float | None
    """With `high`, a 95% interval. A mode has none."""
    high: float | None


@dataclass(frozen=True)
class Row:
    group: dict[str, str]
    values: tuple[Value, ...]


@dataclass(frozen=True)
class Answer(Tabular):
    rows: tuple[Row, ...]
    epsilon: float
    """With `delta`, what this answer cost when it was first given."""
    delta: float
    remaining: float
    remaining_delta: float
    cached: bool
    """If so, nothing was spent this time."""
    warnings: tuple[str, ...]

    def to_rows(self) -> Rows:
        header = [*self.rows[0].group, "name", "value", "low", "high"]
        return header, [
            [*row.group.values(), *vars(each).values()] for row in self.rows for each in row.values
        ]


@dataclass(frozen=True)
class Expected:
    name: str
    error: float | None
    """The expected absolute error; for a mode, in rows. None if that needs an unknown count."""
    margin: float | None
    """Half the width of a typical 95% interval."""
    scale: float | None
    """Of the noise on a count or a sum: Laplace's b, or the Gaussian's σ."""


@dataclass(frozen=True)
class Explanation(Tabular):
    epsilon: float
    delta: float
    mechanism: str
    values: tuple[Expected, ...]
    rows_per_group: float | None
    basis: str
    """Where `rows_per_group` came from."""
    remaining: float
    remaining_delta: float

    def to_rows(self) -> Rows:
        return rows_of(Expected, self.values)


@dataclass(frozen=True)
class Account:
    analyst: str
    epsilon: float
    spent: float
    remaining: float
    remaining_delta: float


@dataclass(frozen=True)
class Budget(Tabular):
    epsilon: float
    delta: float
    spent: float
    spent_delta: float
    remaining: float
    remaining_delta: float
    analysts: tuple[Account, ...]
    log: tuple[Entry, ...]
    warnings: tuple[str, ...]

    def to_rows(self) -> Rows:
        return rows_of(Entry, self.log)
