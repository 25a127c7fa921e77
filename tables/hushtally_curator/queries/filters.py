"""Rebuilds a WHERE clause from allowed forms, none of which can raise an error on any row.

All arithmetic is on doubles, which overflow to infinity. Division by 0 gives NULL.
"""

import math
from typing import Any, NoReturn

from sqlglot import exp

from hushtally_core.errors import InputError, choices
from hushtally_core.textfile import normal
from hushtally_curator.schema import Field, Schema

_JOINS = {exp.And: "AND", exp.Or: "OR"}
_COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}
_MAX_NESTED_DIVISIONS = 2  # DuckDB evaluates a divisor twice, so each level doubles the work
_ALLOWED = (
    "A filter may use AND, OR, NOT, comparisons, IN, BETWEEN and IS NULL, on declared columns,"
    " numbers and + - * /."
)

Node = Any  # of sqlglot's tree


def refuse(node: Node, allowed: str) -> NoReturn:
    raise InputError(f"{node.sql('duckdb')!r:.80} is not allowed. {allowed}")


def has_only(node: Node, *parts: str) -> bool:
    """Whether the node has no arguments but `parts`. sqlglot keeps every modifier in them."""
    return all(name in parts or not value for name, value in node.args.items())


def field_of(node: Node, schema: Schema) -> Field | None:
    if type(node) is not exp.Column or type(node.this) is not exp.Identifier:
        return None
    if not has_only(node, "this", "table") or node.table.lower() not in ("", "data"):
        return None
    return schema.field(node.name)


def constant(node: Node) -> float | None:
    if type(node) is exp.Neg and (inner := constant(node.this)) is not None:
        return -inner
    if type(node) is not exp.Literal or node.is_string:
        return None
    try:
        found = float(node.this)
    except ValueError:
        return None
    return found if math.isfinite(found) else None


def double(value: float) -> str:
    return f"CAST('{float(value)!r}' AS DOUBLE)"


def condition(node: Node, schema: Schema) -> str:
    kind = type(node)
    if kind is exp.Paren:
        return condition(node.this, schema)
    if kind is exp.Not:
        return f"(NOT {condition(node.this, schema)})"
    if kind is exp.Boolean:
        return "TRUE" if node.this else "FALSE"
    if kind in _JOINS:
        parts = (condition(each, schema) for each in node.flatten())
        return f"({f' {_JOINS[kind]} '.join(parts)})"
    is_null_test = kind is exp.Is and type(node.expression) is exp.Null
    if is_null_test and has_only(node, "this", "expression", "negate"):
        field, negated = field_of(node.this, schema), " NOT" * bool(node.args.get("negate"))
        return f"({field.sql if field else _number(node.this, schema)} IS{negated} NULL)"
    if kind is exp.Between and has_only(node, "this", "low", "high"):
        value, low, high = (_number(node.args[part], schema) for part in ("this", "low", "high"))
        return f"({value} BETWEEN {low} AND {high})"
    if kind is exp.In and node.expressions and has_only(node, "this", "expressions"):
        value, *options = _comparable(node.this, node.expressions, schema)
        return f"({value} IN ({', '.join(options)}))"
    if kind in (exp.EQ, exp.NEQ):
        sides = node.this, node.expression
        one, other = sorted(sides, key=lambda side: type(side) is not exp.Column)  # column first
        left, right = _comparable(one, [other], schema)
        return f"({left} {_COMPARISONS[kind]} {right})"
    if kind in _COMPARISONS:
        left, right = _number(node.this, schema), _number(node.expression, schema)
        return f"({left} {_COMPARISONS[kind]} {right})"
    refuse(node, _ALLOWED)


def _comparable(value: Node, options: list[Node], schema: Schema) -> list[str]:
    field = field_of(value, schema)
    if field is None or field.range:
        return [_number(each, schema) for each in (value, *options)]
    slots = {category: str(slot) for slot, category in enumerate(field.categories)}
    found = [field.sql]
    for option in options:
        if type(option) is not exp.Literal and constant(option) is None:
            refuse(option, f"Compare {field.name} with its categories, each in 'single quotes'.")
        if (text := normal(option.this if option.is_string else option.sql())) not in slots:
            raise InputError(f"{field.name} has no category {text!r:.60}. {choices(text, slots)}")
        found.append(slots[text])
    return found


def _number(node: Node, schema: Schema) -> str:
    kind = type(node)
    if (given := constant(node)) is not None:
        return double(given)
    if field := field_of(node, schema):
        if not field.range:
            raise InputError(f"{field.name} has categories, not numbers. Use =, <>, IN or IS NULL.")
        return field.sql
    if kind is exp.Paren:
        return _number(node.this, schema)
    if kind is exp.Neg:
        return f"(- {_number(node.this, schema)})"
    if kind in _ARITHMETIC:
        left, right = _number(node.this, schema), _number(node.expression, schema)
        if kind is exp.Div:
            if right.count("NULLIF") > _MAX_NESTED_DIVISIONS:
                refuse(node, "It divides by too many divisions. Write it with fewer.")
            right = f"NULLIF({right}, 0)"
        return f"({left} {_ARITHMETIC[kind]} {right})"
    refuse(node, "Write a number without quotes." if node.is_string else _ALLOWED)
