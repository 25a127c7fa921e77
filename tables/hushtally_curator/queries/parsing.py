"""Parses SQL into a `Question`, or refuses it. The analyst's own text is never executed."""

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import sqlglot
from sqlglot import exp

from hushtally_core.errors import InputError
from hushtally_curator.queries.filters import (
    Node,
    condition,
    constant,
    double,
    field_of,
    has_only,
    refuse,
)
from hushtally_curator.schema import Field, Schema, edges_problem
from hushtally_files.columns import name_key

MAX_CHARACTERS = 4000
MAX_AGGREGATES = 20
MAX_GROUPS = 10_000
MAX_CHOICES = 500  # groups × quantiles and modes, each of which is a draw over many candidates

_FORM = "Write SELECT groups, aggregates FROM data [WHERE filter] [GROUP BY groups]."
_AGGREGATES = (
    "Select grouped columns, and COUNT(*) or one of COUNT, SUM, AVG, VARIANCE, VAR_POP, STDDEV,"
    " MEDIAN, MODE and QUANTILE(column, 0.9) of a declared column."
)
_KINDS = {
    exp.Count: "count",
    exp.Sum: "sum",
    exp.Avg: "mean",
    exp.Mode: "mode",
    exp.Variance: "variance",
    exp.VariancePop: "var_pop",
    exp.StddevPop: "stddev_pop",
    **dict.fromkeys((exp.Stddev, exp.StddevSamp), "stddev"),
    **dict.fromkeys((exp.Median, exp.Quantile, exp.PercentileCont, exp.PercentileDisc), "quantile"),
}

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it warns of statements that we refuse


@dataclass(frozen=True)
class Aggregate:
    kind: str  # one of _KINDS, or "people"
    field: Field | None = None
    level: float = 0  # of a quantile

    @property
    def chosen(self) -> bool:
        """Whether the exponential mechanism chooses the answer. Others get additive noise."""
        return self.kind in ("quantile", "mode")

    @property
    def is_total(self) -> bool:
        """Whether this is a count or a sum, which is defined even for an empty group."""
        return self.kind in ("count", "people", "sum")

    @property
    def bounds(self) -> tuple[float, float]:
        return (self.field and self.field.range) or (0.0, 1.0)


@dataclass(frozen=True)
class Grouping:
    field: Field
    edges: tuple[float, ...] = ()

    @property
    def labels(self) -> Sequence[str]:
        bins = [f"[{low:.12g}, {high:.12g})" for low, high in pairwise(self.edges)]
        return [*bins[:-1], bins[-1][:-1] + "]"] if bins else self.field.categories

    @property
    def sql(self) -> str:
        """SQL for the index of a row's label, or NULL if the row is in no group."""
        if not self.field.range:
            return f"NULLIF({self.field.sql}, -1)"
        value, last = clamped(self.field), len(self.edges) - 2
        steps = [f"WHEN {value} < {double(self.edges[0])} THEN NULL"]
        steps += [f"WHEN {value} < {double(e)} THEN {n}" for n, e in enumerate(self.edges[1:-1])]
        return f"CASE {' '.join(steps)} WHEN {value} <= {double(self.edges[-1])} THEN {last} END"


@dataclass(frozen=True)
class Question:
    where: str
    groupings: tuple[Grouping, ...]
    aggregates: tuple[Aggregate, ...]
    names: tuple[str, ...]  # of the aggregates
    group_names: tuple[str, ...]

    @property
    def groups(self) -> int:
        return math.prod(len(each.labels) for each in self.groupings)

    @property
    def rows_key(self) -> str:
        """Equal for questions that have the same filter and the same groups."""
        return json.dumps([self.where, [each.sql for each in self.groupings]])

    @property
    def key(self) -> str:
        """Equal for questions that differ only in spelling or in their aliases."""
        asked = [(a.kind, a.field and a.field.sql, a.bounds, a.level) for a in self.aggregates]
        return json.dumps([self.rows_key, asked])


def clamped(field: Field) -> str:
    value, (low, high) = field.sql, map(double, field.range or ())
    return f"IF({value} < {low}, {low}, IF({value} > {high}, {high}, {value}))"


def parse(sql: str, schema: Schema) -> Question:
    if not isinstance(sql, str) or len(sql) > MAX_CHARACTERS:
        raise InputError(f"A query is text of at most {MAX_CHARACTERS:,} characters. Shorten it.")
    try:
        statements = [each for each in sqlglot.parse(sql, read="duckdb") if each]
        if len(statements) != 1 or type(statements[0]) is not exp.Select:
            raise InputError(f"Only one SELECT can be asked. {_FORM}")
        if max(node.depth for node in statements[0].walk()) > 100:
            raise RecursionError
        return _question(statements[0], schema)
    except RecursionError:
        raise InputError("The query is nested too deeply. Use IN for many values.") from None
    except InputError:
        raise
    except Exception as error:  # sqlglot raises many kinds on text that is not SQL
        near = [each.get("highlight") for each in getattr(error, "errors", ())]
        curly = " Use straight quotes." * any(mark in sql for mark in "‘’“”")  # noqa: RUF001
        curly = curly or " A quote is not closed." * (sql.count("'") % 2 or sql.count('"') % 2)
        place = f" near {near[0]!r:.40}" if near else ""
        raise InputError(f"The query cannot be read{place}.{curly} {_FORM}") from None


def _question(select: Node, schema: Schema) -> Question:
    parts = {name.rstrip("_"): value for name, value in select.args.items() if value}
    if extra := sorted(parts.keys() - {"expressions", "from", "where", "group"}):
        clause = {"order": "ORDER BY", "joins": "JOIN"}.get(extra[0], extra[0].upper())
        raise InputError(f"{clause} is not allowed. {_FORM}")
    table = parts["from"].this if "from" in parts else None
    if not (
        type(table) is exp.Table
        and type(table.this) is exp.Identifier
        and table.name.lower() == "data"
        and has_only(table, "this")
    ):
        raise InputError(f"The one table is called data. {_FORM}")

    selected = [(each.unalias(), each.alias) for each in select.expressions]
    shown = {index: g for index, (node, _) in enumerate(selected) if (g := _grouping(node, schema))}
    groupings = _groupings(parts.get("group"), selected, shown, schema)
    if stray := [each.field.name for each in shown.values() if each not in groupings]:
        raise InputError(f"Rows are never shown. Put {stray[0]} in an aggregate, or in GROUP BY.")
    asked = [each for index, each in enumerate(selected) if index not in shown]
    if not 1 <= len(asked) <= MAX_AGGREGATES:
        raise InputError(f"Select 1 to {MAX_AGGREGATES} aggregates, such as COUNT(*).")
    aliases = {grouping: selected[index][1] for index, grouping in shown.items()}
    question = Question(
        condition(parts["where"].this, schema) if "where" in parts else "TRUE",
        groupings,
        tuple(_aggregate(node, schema) for node, _ in asked),
        tuple(alias or node.sql("duckdb", comments=False) for node, alias in asked),
        tuple(aliases.get(each) or each.field.name for each in groupings),
    )
    if len(set(question.group_names)) < len(groupings):
        raise InputError("Two groupings have one name. Name each with AS.")
    chosen = sum(each.chosen for each in question.aggregates)
    most = min(MAX_GROUPS // len(asked), MAX_CHOICES // chosen if chosen else MAX_GROUPS)
    if question.groups > most:
        raise InputError(
            f"This has {question.groups:,} groups, and the limit for these aggregates is"
            f" {most:,.0f}. Group by fewer columns."
        )
    return question


def _groupings(
    group: Node, selected: list[tuple[Node, str]], shown: dict[int, Grouping], schema: Schema
) -> tuple[Grouping, ...]:
    if group is None:
        return ()
    if not has_only(group, "expressions", "all"):
        refuse(group, _FORM)
    found = list(shown.values()) if group.args.get("all") else []
    aliases = {name_key(alias): index for index, (_, alias) in enumerate(selected) if alias}
    for node in group.expressions:
        index = aliases.get(name_key(node.name)) if type(node) is exp.Column else None
        if (position := constant(node)) is not None and position.is_integer():
            index = int(position) - 1
        grouping = shown.get(index) if index in shown else _grouping(node, schema)
        if grouping is None:
            refuse(node, "Group by a declared column, or by BIN(column, edge, edge, ...).")
        if grouping.field.range and not grouping.edges:
            name = grouping.field.name
            raise InputError(f"{name} holds numbers. Group by BIN({name}, edge, edge, ...).")
        found.append(grouping)
    return tuple(dict.fromkeys(found))


def _grouping(node: Node, schema: Schema) -> Grouping | None:
    if field := field_of(node, schema):
        return Grouping(field, field.bins)
    if type(node) is not exp.Anonymous or node.name.lower() != "bin" or not node.expressions:
        return None
    field, edges = field_of(node.expressions[0], schema), list(map(constant, node.expressions[1:]))
    if not field or not field.range or None in edges:
        refuse(node, "BIN takes a column of numbers and then its edges, as BIN(age, 0, 18, 100).")
    if problem := edges_problem(numbers := tuple(each or 0.0 for each in edges)):
        raise InputError(f"The edges of BIN {problem}.")
    return Grouping(field, numbers)


def _aggregate(node: Node, schema: Schema) -> Aggregate:
    kind, inner = _KINDS.get(type(node)), node.args.get("this")
    options = ("big_int",) if kind == "count" else ("quantile", "expression") * (kind == "quantile")
    if kind is None or not has_only(node, "this", *options):
        refuse(node, _AGGREGATES)
    if kind == "count":
        is_star = type(inner) is exp.Star and has_only(inner)
        if inner is None or is_star or constant(inner) is not None:
            return Aggregate(kind)
        if type(inner) is exp.Distinct and schema.person and len(inner.expressions) == 1:
            (person,) = inner.expressions
            if type(person) is exp.Column and name_key(person.name) == name_key(schema.person):
                return Aggregate("people")
        if type(inner) is exp.Distinct and schema.person:
            refuse(node, f"DISTINCT can count only people: COUNT(DISTINCT {schema.person}).")
    if (field := field_of(inner, schema)) is None:
        refuse(node, _AGGREGATES)
    if not field.range and kind not in ("count", "mode"):
        raise InputError(f"{field.name} has categories, not numbers. Use COUNT, MODE or GROUP BY.")
    if kind != "quantile":
        return Aggregate(kind, field)
    given = node.args.get("quantile") or node.expression
    level = 0.5 if type(node) is exp.Median else constant(given)
    if level is None or not 0 <= level <= 1:
        refuse(node, "A quantile's level is one number from 0 to 1.")
    return Aggregate(kind, field, level)
