"""Finds the ledger and the budget of a site's file."""

import os
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from os import PathLike
from pathlib import Path

from hushtally.errors import InputError
from hushtally.settings import read_settings
from hushtally_curator.ledger import OWNER, Book, BudgetError, Cost
from hushtally_curator.queries.neighbours import spent_elsewhere, told
from hushtally_curator.queries.state import State
from hushtally_curator.schema import Schema, read_schema
from hushtally_federated.notices import log
from hushtally_files.paths import dataset_beside, is_same

DEFAULT_BUDGET = 10

_TOTAL = "site total"


@dataclass(frozen=True)
class SiteBudget:
    name: str
    epsilon: float
    delta: float
    spent: float
    spent_delta: float
    remaining: float
    remaining_delta: float
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Account:
    table: Path
    dataset: Path
    """The ledger is in this dataset file's folder, whether or not the file exists."""
    total: Cost
    declared: Schema | None
    """The dataset file that set the total."""

    @property
    def name(self) -> str:
        return self.table.name

    def budget(self) -> SiteBudget:
        with State(self.dataset).book(write=False) as book:
            total, mixed = self._total(book), book.mixed_units()
            epsilon, delta, spent, spent_delta, left, left_delta = (
                float(part)
                for cost in (total, book.spent(), book.left(total, None))
                for part in (cost.epsilon, cost.delta)
            )
        return SiteBudget(self.name, epsilon, delta, spent, spent_delta, left, left_delta, mixed)

    def check(self, cost: Cost, study: str, unit: str | None) -> None:
        """`unit` is the column whose ids the study covers, or None for a row."""
        self._settle(cost, study, unit, charge=False)

    def pay(self, cost: Cost, study: str, unit: str | None) -> Cost:
        """What is left. The charge is on disk when this returns."""
        return self._settle(cost, study, unit, charge=True)

    def _total(self, book: Book) -> Cost:
        """With no dataset file, the last one's total stands, so leaving it out raises nothing."""
        noted = None if self.declared else book.note(_TOTAL)
        return Cost(*map(Fraction, noted.split())) if noted else self.total

    def _settle(self, cost: Cost, study: str, unit: str | None, *, charge: bool) -> Cost:
        with (state := State(self.dataset)).book() as book:
            before = book.left(total := self._total(book), None)
            if lack := cost.beyond(before):
                book.record(OWNER, "refused", study)
            elif charge:
                book.charge(OWNER, study, cost, unit)
                book.set_note(_TOTAL, f"{total.epsilon} {total.delta}")
                book.set_note(state.table_note(self.table), "yes")
            else:
                for warning in book.mixed_units(unit):
                    log.warning("%s: %s", self.name, warning)
        if not lack:
            return before.less(cost)
        name, asked, there = lack
        key = "epsilon" if name == "ε" else "delta"
        fix = (
            f"To set its total, put {key} = … at the top of {self.declared.path.name}."
            if self.declared
            else f"With no dataset file, its total is {float(total.epsilon):g}. To set another, put"
            f" epsilon = … in {self.dataset.name}."
        )
        raise BudgetError(
            f"This costs {name} = {asked:g}, and {self.name} has {there:g} left. {fix}"
        )


def site_budget(file: str | PathLike[str], schema: str | PathLike[str] | None = None) -> SiteBudget:
    if not Path(file).is_file():
        raise InputError(f"{file} is not a file. Give the site's file, or its dataset file.")
    return open_account(Path(file), read_schema(Path(schema)) if schema else None).budget()


def open_account(given: Path, shared: Schema | None) -> Account:
    """`given` is the table or its dataset file."""
    named = read_schema(given.resolve()) if given.suffix.lower() == ".toml" else shared
    table = table_of(given)
    file, name = table.resolve(), table.name
    owners = [each for each in sorted(file.parent.glob("*.toml")) if _names(each, file)]
    beside = dataset_beside(file)
    if beside.is_file() and beside not in owners and (source := read_schema(beside).source):
        if not source.exists():
            raise InputError(
                f"{beside.name} may hold the budget of {name}, but its source, {source.name}, does"
                " not exist. Correct that."
            )
        beside = file.with_name(f"{file.name}.toml")  # the first is another table's
    if named and named.source and is_same(named.source, file):
        account = Account(table, named.path.resolve(), named.total, named)
    elif len(owners) > 1:
        raise InputError(
            f"{given} has two dataset files, {owners[0].name} and {owners[1].name}, and so two"
            " budgets. Keep the one that has spent any."
        )
    elif (path := (owners or [beside])[0].resolve()).is_file():
        account = Account(table, path, (own := read_schema(path)).total, own)
    else:
        total = shared.total if shared else Cost(Fraction(DEFAULT_BUDGET))
        account = Account(table, beside, total, shared)
    mine = State(account.dataset)
    for folder, spent in spent_elsewhere(table, mine):
        raise InputError(told(table, folder, spent, mine))
    for other in (*owners, beside):
        if other.is_file() and not is_same(other, account.dataset):
            log.warning("%s also has a budget in %s. Keep one.", name, other.name)
    return account


def table_of(given: Path) -> Path:
    return read_schema(given.resolve()).table if given.suffix.lower() == ".toml" else given


def _names(dataset: Path, table: Path) -> bool:
    try:
        settings = read_settings(dataset, "hushtally table init")
    except InputError as error:
        # It may be this table's, and a typo must not buy a new budget.
        mentioned = False
        with suppress(OSError), dataset.open("rb") as file:
            mentioned = os.fsencode(table.name) in file.read(2**20)
        if mentioned or State(dataset).folder.exists():
            raise InputError(f"{error} It may hold the budget of {table.name}.") from None
        return False
    source = settings.values.get("source")
    try:
        return isinstance(source, str) and is_same(dataset.resolve().parent / source, table)
    except (OSError, ValueError, RuntimeError):  # it is some other file
        return False
