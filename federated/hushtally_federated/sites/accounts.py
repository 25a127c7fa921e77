"""Finds the ledger and the budget of a site's file."""

import re
from dataclasses import dataclass
from fractions import Fraction
from os import PathLike
from pathlib import Path

from hushtally.errors import InputError
from hushtally_curator.ledger import OWNER, BudgetError, Cost
from hushtally_curator.queries.state import State
from hushtally_curator.schema import Schema, read_schema

DEFAULT_BUDGET = 10

_ENDING = re.compile(r"(\.(csv|tsv|txt|dat|parquet))?(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class SiteBudget:
    name: str
    epsilon: float
    delta: float
    spent: float
    spent_delta: float
    remaining: float
    remaining_delta: float


@dataclass(frozen=True)
class Account:
    name: str
    dataset: Path
    """The ledger is in this dataset file's folder, whether or not the file exists."""
    total: Cost
    declared: Schema | None
    """The dataset file that set the total."""

    def budget(self) -> SiteBudget:
        with State(self.dataset).book(write=False) as book:
            costs = self.total, book.spent(), book.left(self.total, None)
        return SiteBudget(self.name, *(float(x) for each in costs for x in vars(each).values()))

    def check(self, cost: Cost, study: str) -> None:
        self._settle(cost, study, charge=False)

    def pay(self, cost: Cost, study: str) -> Cost:
        """What is left. The charge is on disk when this returns."""
        return self._settle(cost, study, charge=True)

    def _settle(self, cost: Cost, study: str, *, charge: bool) -> Cost:
        with State(self.dataset).book() as book:
            before = book.left(self.total, None)
            short = book.shortfall(cost, self.total, None)
            if short:
                book.record(OWNER, "refused", study)
            elif charge:
                book.record(OWNER, "answered", study, cost)
        if not short:
            return before.less(cost)
        name, asked, there = (
            ("ε", cost.epsilon, before.epsilon)
            if cost.epsilon > before.epsilon
            else ("δ", cost.delta, before.delta)
        )
        key = "epsilon" if name == "ε" else "delta"
        fix = (
            f"To set its total, put {key} = … at the top of {self.declared.path.name}."
            if self.declared
            else f"With no dataset file, its total is {DEFAULT_BUDGET}. To set another, put"
            f" epsilon = … in {self.dataset.name}."
        )
        raise BudgetError(
            f"This costs {name} = {float(asked):g}, and {self.name} has {float(there):g} left."
            f" {fix}"
        )


def site_budget(file: str | PathLike[str], schema: str | PathLike[str] | None = None) -> SiteBudget:
    if not Path(file).is_file():
        raise InputError(f"{file} is not a file. Give the site's file, or its dataset file.")
    return open_account(Path(file), read_schema(Path(schema)) if schema else None)[1].budget()


def open_account(given: Path, shared: Schema | None) -> tuple[Path, Account]:
    """The table, and its account. `given` is the table or its dataset file."""
    if given.suffix.lower() == ".toml":
        own = read_schema(given.resolve())
        return own.table, Account(own.table.name, own.path, own.total, own)
    file = given.resolve()
    beside = file.with_name(_ENDING.sub("", file.name) + ".toml")
    near = read_schema(beside.resolve()) if beside.is_file() else None
    owners = {
        each.path.resolve(): each
        for each in (near, shared)
        if each and (is_same(each.source, file) if each.source else each is near)
    }
    if len(owners) > 1:
        raise InputError(
            f"{given} has two dataset files, {' and '.join(each.name for each in owners)}, and so"
            " two budgets. Keep one, or remove source from the one that all sites share."
        )
    for path, own in owners.items():
        return given, Account(given.name, path, own.total, own)
    if near:  # it is another table's
        beside = file.with_name(f"{file.name}.toml")
        if beside.is_file():
            own = read_schema(beside)
            return given, Account(given.name, beside, own.total, own)
    total = shared.total if shared else Cost(Fraction(DEFAULT_BUDGET))
    return given, Account(given.name, beside, total, shared)


def is_same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one == other
