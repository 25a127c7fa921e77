"""A table that answers questions, within a budget."""

import hashlib
import json
import statistics
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, Self

from hushtally_core.errors import InputError, choices
from hushtally_curator.budget.ledger import OWNER, Allowance, Book, Cost
from hushtally_curator.budget.spending import Spending, spending_on
from hushtally_curator.queries import execution, pricing, snapshots
from hushtally_curator.queries.parsing import Aggregate, Question, parse
from hushtally_curator.queries.results import Account, Answer, Budget, Explanation, Row, Value
from hushtally_curator.queries.state import COUNT, State
from hushtally_curator.schema import Schema, read_schema


class Dataset:
    """From a dataset file, which is read again at each call. Safe across threads and processes.

    `analyst` names whose allowance and rate limit apply. Without it, the caller is the owner.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        # Resolved, so that a link to the file cannot have a budget of its own.
        self._path = Path(path).resolve()
        self._state = State(self._path)
        _ = self._schema().table

    @property
    def max_rows(self) -> int | None:
        """Of each person's rows, the most that answers count. None if ε covers only a row."""
        schema = self._schema()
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
        """Give `epsilon`, or the expected `error` to reach. Raises BudgetError or RateError."""
        schema = self._schema()
        question, allowance = parse(sql, schema), _allowance(schema, analyst)
        cost = self._priced(schema, question, epsilon, error, mechanism, delta)[0]
        snapshot = self._state.snapshot(schema, owner=allowance is None)
        key = _key(snapshot, question, str(cost.epsilon), str(cost.delta))
        # What an error costs can change as counts are paid for, but it is still the same question.
        alias = None if error is None else _key(snapshot, question, float(error), mechanism, delta)
        who, text, fresh = analyst or OWNER, sql.encode("utf-8", "replace").decode(), None
        # Once to see if it can be paid for and, with the answer ready but unseen, again to pay.
        while True:
            with self._spending(schema) as spending:
                book = spending.book
                if fresh is None:
                    book.attempt(allowance)
                key = (alias and book.note(alias)) or key
                stored = book.answer(key)
                refusal = None if stored else book.shortfall(cost, schema.total, allowance)
                if stored or refusal:
                    book.record(who, "repeated" if stored else "refused", text)
                elif fresh:
                    spending.charge(who, text, cost, schema.person, (key, fresh))
                    _note_count(book, question, json.loads(fresh)["answers"])
                if alias and not refusal and (stored or fresh):
                    book.set_note(alias, key)
                left = book.left(schema.total, allowance)
                warnings = () if allowance else spending.doubts()
            if refusal:
                raise refusal
            if found := stored or fresh:
                return _answer(question, json.loads(found), left, warnings, cached=bool(stored))
            figures = execution.exact_figures(self._state.connection(snapshot), question)
            answers = execution.noisy_answers(question, figures, cost, schema.max_rows)
            fresh = json.dumps({"answers": answers, "cost": _floats(cost)})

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
        """What `query` would cost, and its expected error. It is free, and reads no row."""
        schema = self._schema()
        question, allowance = parse(sql, schema), _allowance(schema, analyst)
        cost, size, basis = self._priced(schema, question, epsilon, error, mechanism, delta)
        with self._spending(schema) as spending:
            left = spending.book.left(schema.total, allowance)
        values = pricing.expected(question, cost, schema.max_rows, size)
        return Explanation(*_floats(cost), mechanism, values, size, basis, *_floats(left))

    def budget(self, analyst: str | None = None) -> Budget:
        """With `analyst`, it has only their allowance and their part of the log."""
        schema = self._schema()
        own = _allowance(schema, analyst)
        with self._spending(schema) as spending:
            book = spending.book
            accounts = tuple(
                Account(
                    name,
                    float(each.most.epsilon),
                    float(book.spent(name).epsilon),
                    *_floats(book.left(schema.total, each)),
                )
                for name, each in schema.analysts.items()
                if analyst in (None, name)
            )
            costs = (
                own.most if own else schema.total,
                book.spent(analyst),
                book.left(schema.total, own),
            )
            (epsilon, delta), spent, left = map(_floats, costs)
            log, warnings = tuple(book.entries(analyst)), _warnings(spending, schema)
        return Budget(epsilon, delta, *spent, *left, accounts, log, () if own else warnings)

    def refresh(self) -> snapshots.Refreshed:
        """Take a new snapshot of the source. What was spent stays spent, and repeats cost again."""
        taken = self._state.refresh(schema := self._schema())
        with self._spending(schema) as spending:
            spending.remember()
            return replace(taken, warnings=taken.warnings + _warnings(spending, schema))

    def new_token(self, analyst: str) -> str:
        """For the web page and its API. The analyst's last one stops working."""
        _allowance(self._schema(), str(analyst))
        with self._state.book() as book:
            return book.new_token(analyst)

    def revoke_token(self, analyst: str) -> None:
        with self._state.book() as book:
            if not book.revoke(analyst):
                raise InputError(f"{analyst!r:.64} has no token. Check the name.")

    def close(self) -> None:
        self._state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _schema(self) -> Schema:
        return read_schema(self._path)

    def _spending(self, schema: Schema) -> AbstractContextManager[Spending]:
        table, read = self._state.table(schema)
        return spending_on(table, self._state, schema.total, schema.table.parent, snapshot=read)

    def _priced(
        self,
        schema: Schema,
        question: Question,
        epsilon: float | None,
        error: float | None,
        mechanism: str,
        delta: float | None,
    ) -> tuple[Cost, float | None, str]:
        """With the rows in a group, as far as they are public, and how that is known."""
        if (epsilon is None) == (error is None):
            raise InputError("Give either epsilon or error.")
        with self._state.book(write=False) as book:
            notes = (book.note(COUNT + each.rows_key) for each in (question, parse(_ALL, schema)))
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


_ALL = "SELECT COUNT(*) FROM data"


def _allowance(schema: Schema, analyst: str | None) -> Allowance | None:
    if analyst is not None and analyst not in schema.analysts:
        raise InputError(
            f"The dataset has no [analysts.{analyst:.64}] section."
            f" {choices(analyst, schema.analysts)}"
        )
    return None if analyst is None else schema.analysts[analyst]


def _warnings(spending: Spending, schema: Schema) -> tuple[str, ...]:
    return spending.paid_elsewhere() + spending.doubts(schema.person)


def _floats(cost: Cost) -> tuple[float, float]:
    return float(cost.epsilon), float(cost.delta)


def _key(snapshot: str, question: Question, *price: object) -> str:
    return hashlib.sha256(json.dumps([snapshot, question.key, price]).encode()).hexdigest()


def _note_count(book: Book, question: Question, answers: list[Any]) -> None:
    """Only the surest count is kept, and only if it is well above its margin: ε is chosen by it."""
    if Aggregate("count") in question.aggregates:
        counts, name = (
            answers[question.aggregates.index(Aggregate("count"))],
            COUNT + question.rows_key,
        )
        size, margin = statistics.median(each[0] for each in counts), counts[0][2] - counts[0][0]
        if size > max(3 * margin, 1) and margin < json.loads(book.note(name) or "[0, 1e999]")[1]:
            book.set_note(name, json.dumps([size, margin]))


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
    return Answer(rows, epsilon, delta, *_floats(left), cached, warnings)
