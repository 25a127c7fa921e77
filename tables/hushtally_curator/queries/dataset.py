"""`Dataset`, which answers SQL queries with noise and charges them to the table's budget."""

import hashlib
import json
import statistics
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, Self

from hushtally_core.clock import Clock, system_clock
from hushtally_core.errors import InputError, choices
from hushtally_curator.budget.folder import LedgerFolder
from hushtally_curator.budget.ledger import OWNER, Allowance, Cost, Ledger, LedgerError
from hushtally_curator.budget.spending import Spending, spending_on
from hushtally_curator.queries import execution, pricing
from hushtally_curator.queries.parsing import Aggregate, Question, parse
from hushtally_curator.queries.results import Account, Answer, Budget, Explanation, Row, Value
from hushtally_curator.queries.snapshots import COUNT_NOTE, Refreshed, Snapshots
from hushtally_curator.schema import Schema, read_schema

_ALL_ROWS = Question("TRUE", (), (), (), ()).rows_key


class Dataset:
    """Opens a dataset file, and rereads it at each call. Safe across threads and processes.

    Where a method takes `analyst`, that analyst's allowance and rate limit apply. Without it, the
    caller is the owner.
    """

    def __init__(self, path: str | PathLike[str], *, clock: Clock = system_clock) -> None:
        # Resolved, so that a link to the file cannot have a budget of its own.
        self._path = Path(path).resolve()
        self._folder = LedgerFolder(self._path, clock)
        self.snapshots = Snapshots(self._folder)  # the true rows, for the owner's tools only
        _ = self.schema().table  # fails now if the file is invalid or has no source

    def schema(self) -> Schema:
        return read_schema(self._path)

    @property
    def max_rows(self) -> int | None:
        """The most rows that any one person contributes, or None if ε covers a single row."""
        schema = self.schema()
        return schema.max_rows if schema.person else None

    def query(
        self,
        sql: str,
        epsilon: float | None = None,
        *,
        error: float | None = None,
        mechanism: str = "laplace",
        delta: float | None = None,
        analyst: str | None = None,
    ) -> Answer:
        """Spends `epsilon`, or enough for an expected `error`. Raises BudgetError or RateError."""
        schema = self.schema()
        question, allowance = parse(sql, schema), _allowance(schema, analyst)
        cost = self._priced(schema, question, epsilon, error, mechanism, delta)[0]
        snapshot = self.snapshots.current(schema, owner=allowance is None)
        key = _key(snapshot, question, str(cost.epsilon), str(cost.delta))
        # The ε for an `error` changes as row counts become known, but a repeat must stay free.
        alias = None if error is None else _key(snapshot, question, float(error), mechanism, delta)
        who, text, fresh = analyst or OWNER, sql.encode("utf-8", "replace").decode(), None
        # The first pass checks the budget. The answer is then computed without holding the ledger's
        # lock, and the second pass checks again and charges before anything is returned.
        while True:
            with self._spending(schema) as spending:
                ledger = spending.ledger
                if allowance and fresh is None:
                    ledger.count_attempt(allowance)
                key = (alias and ledger.note(alias)) or key
                stored = ledger.answer(key)
                refusal = None if stored else ledger.refusal(cost, schema.total, allowance)
                if stored or refusal:
                    ledger.record(who, "repeated" if stored else "refused", text)
                elif fresh:
                    spending.charge(who, text, cost, schema.person, (key, fresh))
                    _note_count(ledger, question, json.loads(fresh)["answers"])
                if alias and not refusal and (stored or fresh):
                    ledger.set_note(alias, key)
                left = ledger.left(schema.total, allowance)
                warnings = () if allowance else spending.doubts()
            if refusal:
                raise refusal
            if found := stored or fresh:
                return _answer(question, json.loads(found), left, warnings, cached=bool(stored))
            figures = execution.exact_figures(self.snapshots.connect(snapshot), question)
            answers = execution.noisy_answers(question, figures, cost, schema.max_rows)
            fresh = json.dumps({"answers": answers, "cost": cost.floats})

    def explain(
        self,
        sql: str,
        epsilon: float | None = None,
        *,
        error: float | None = None,
        mechanism: str = "laplace",
        delta: float | None = None,
        analyst: str | None = None,
    ) -> Explanation:
        """Says what `query` would cost and its expected error. This is free, and reads no rows."""
        schema = self.schema()
        question, allowance = parse(sql, schema), _allowance(schema, analyst)
        cost, size, basis = self._priced(schema, question, epsilon, error, mechanism, delta)
        with self._spending(schema) as spending:
            left = spending.ledger.left(schema.total, allowance)
        values = pricing.expected(question, cost, schema.max_rows, size)
        return Explanation(*cost.floats, mechanism, values, size, basis, *left.floats)

    def budget(self, analyst: str | None = None) -> Budget:
        """The budget and its log. With `analyst`, only that analyst's allowance and entries."""
        schema = self.schema()
        own = _allowance(schema, analyst)
        with self._spending(schema) as spending:
            ledger = spending.ledger
            accounts = tuple(
                Account(
                    name,
                    float(each.limit.epsilon),
                    float(ledger.spent(name).epsilon),
                    *ledger.left(schema.total, each).floats,
                )
                for name, each in schema.analysts.items()
                if analyst in (None, name)
            )
            total = own.limit if own else schema.total
            spent, left = ledger.spent(analyst), ledger.left(schema.total, own)
            log = tuple(ledger.entries(analyst))
            warnings = () if own else _warnings(spending, schema)
        return Budget(*total.floats, *spent.floats, *left.floats, accounts, log, warnings)

    def refresh(self) -> Refreshed:
        """Takes a new snapshot. Nothing is refunded, and earlier questions are no longer free."""
        taken = self.snapshots.refresh(schema := self.schema())
        with self._spending(schema) as spending:
            spending.save_history()
            return replace(taken, warnings=taken.warnings + _warnings(spending, schema))

    def new_token(self, analyst: str) -> str:
        """Makes a token for the web page and its API. The analyst's previous one stops working."""
        _allowance(self.schema(), str(analyst))
        with self._folder.ledger() as ledger:
            return ledger.new_token(analyst)

    def revoke_token(self, analyst: str) -> None:
        with self._folder.ledger() as ledger:
            if not ledger.revoke(analyst):
                raise InputError(f"{analyst!r:.64} has no token. Check the name.")

    def analyst_for(self, token: str) -> str | None:
        """The analyst who holds this token, if the dataset file still lists them."""
        if not self._folder.path.is_dir():  # an empty new folder would hide the loss of the ledger
            raise LedgerError(f"{self._folder.path} is gone. Put it back.")
        with self._folder.ledger(write=False) as ledger:
            analyst = ledger.analyst_for(token)
        return analyst if analyst in self.schema().analysts else None

    def close(self) -> None:
        self.snapshots.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _spending(self, schema: Schema) -> AbstractContextManager[Spending]:
        table, read = self.snapshots.origin(schema)
        return spending_on(table, self._folder, schema.total, schema.table.parent, snapshot=read)

    def _priced(
        self,
        schema: Schema,
        question: Question,
        epsilon: float | None,
        error: float | None,
        mechanism: str,
        delta: float | None,
    ) -> tuple[Cost, float | None, str]:
        """Returns the cost, the public estimate of a group's size, and that estimate's source."""
        if (epsilon is None) == (error is None):
            raise InputError("Give either epsilon or error.")
        with self._folder.ledger(write=False) as ledger:
            notes = [ledger.note(COUNT_NOTE + each) for each in (question.rows_key, _ALL_ROWS)]
            own, whole = (json.loads(each)[0] if each else None for each in notes)
        size, basis = None, "No count is known. Pay for COUNT(*), or declare rows in the dataset."
        if own:
            size, basis = float(own), "That is the median of counts that were paid for."
        elif total := schema.rows or whole:
            size = float(total) / question.groups
            basis = (
                f"The {'declared' if schema.rows else 'paid-for'} count of all rows, shared evenly."
                " A filter, empty cells or a small group will give more error."
            )
        if error is not None:
            epsilon = pricing.least_epsilon(schema, question, error, mechanism, delta, size)
        assert epsilon is not None
        return pricing.cost_of(schema, question, epsilon, mechanism, delta), size, basis


def _allowance(schema: Schema, analyst: str | None) -> Allowance | None:
    if analyst is not None and analyst not in schema.analysts:
        raise InputError(
            f"The dataset has no [analysts.{analyst:.64}] section."
            f" {choices(analyst, schema.analysts)}"
        )
    return None if analyst is None else schema.analysts[analyst]


def _warnings(spending: Spending, schema: Schema) -> tuple[str, ...]:
    return spending.paid_elsewhere() + spending.doubts(schema.person)


def _key(snapshot: str, question: Question, *price: object) -> str:
    return hashlib.sha256(json.dumps([snapshot, question.key, price]).encode()).hexdigest()


def _note_count(ledger: Ledger, question: Question, answers: list[Any]) -> None:
    """Remembers the most precise noisy count of these rows, for choosing ε from an `error`."""
    if (count := Aggregate("count")) in question.aggregates:
        counts, name = answers[question.aggregates.index(count)], COUNT_NOTE + question.rows_key
        size, margin = statistics.median(each[0] for each in counts), counts[0][2] - counts[0][0]
        if size > max(3 * margin, 1) and margin < json.loads(ledger.note(name) or "[0, 1e999]")[1]:
            ledger.set_note(name, json.dumps([size, margin]))


def _answer(
    question: Question, kept: dict[str, Any], left: Cost, warnings: tuple[str, ...], *, cached: bool
) -> Answer:
    groups = product(*(each.labels for each in question.groupings))
    rows = tuple(
        Row(
            dict(zip(question.group_names, labels, strict=True)),
            tuple(Value(name, *each) for name, each in zip(question.names, values, strict=True)),
        )
        for labels, *values in zip(groups, *kept["answers"], strict=True)
    )
    epsilon, delta = kept["cost"]
    return Answer(rows, epsilon, delta, *left.floats, cached, warnings)
