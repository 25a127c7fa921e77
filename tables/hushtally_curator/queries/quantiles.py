"""Quantiles and modes, chosen by the exponential mechanism from candidates that are public."""

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hushtally_curator.noise import Chooser
from hushtally_curator.queries.filters import double
from hushtally_curator.queries.parsing import Aggregate, clamped

Counts = NDArray[np.int64]
Choice = tuple[float | str, float | None, float | None]  # the value, low and high

MOST_STEPS = 500

_PARTS = 10_000  # of a row, in which a quantile's rank is counted


@lru_cache(maxsize=64)
def _grid(low: float, high: float) -> tuple[Decimal, int, int]:
    """A round step, so that whole numbers fall on the grid; and its first and last multiples."""
    least = max(Decimal(high - low) / MOST_STEPS, Decimal(max(-low, high)) / 10**12)
    step = next(s for n in (1, 2, 5, 10) if (s := Decimal(n).scaleb(least.adjusted())) >= least)
    return step, math.floor(Decimal(repr(low)) / step), math.ceil(Decimal(repr(high)) / step)


def candidates(aggregate: Aggregate) -> Sequence[float | str]:
    if aggregate.field and aggregate.field.categories:
        return aggregate.field.categories
    (low, high), (step, first, last) = aggregate.bounds, _grid(*aggregate.bounds)
    return [min(max(float(step * n), low), high) for n in range(first, last + 1)]


def sql_of(aggregate: Aggregate) -> str:
    """The place of a row's candidate."""
    assert aggregate.field
    if aggregate.field.categories:
        return f"NULLIF({aggregate.field.sql}, -1)"
    step, first, _ = _grid(*aggregate.bounds)
    return f"CAST({clamped(aggregate.field)} / {double(float(step))} AS BIGINT) - ({first})"


def choose(aggregate: Aggregate, counts: Counts, epsilon: Fraction, rows: int) -> list[Choice]:
    """For each group, from its count of each candidate. A person has at most `rows` in all."""
    options = candidates(aggregate)
    if aggregate.kind == "mode":
        chooser = Chooser(epsilon, rows, monotonic=True)
        return [(options[chooser(each)], None, None) for each in counts]

    level, (low, high) = round(aggregate.level * _PARTS), aggregate.bounds
    sensitivity, half = rows * max(level, _PARTS - level), float(_grid(low, high)[0]) / 2
    middle, end = (Chooser(epsilon / n, sensitivity, flip=True) for n in (2, 4))
    # Each end aims this far from the quantile. A candidate on the wrong side of it then scores so
    # much worse than the best that all of them together have a chance of 2.5%.
    aside = math.ceil(end.scale * math.log(len(options) / 0.025))
    found: list[Choice] = []
    for each in counts:
        value, least, most = (
            float(options[chooser(_scores(each, level, shift))])
            for chooser, shift in ((middle, 0), (end, -aside), (end, aside))
        )
        found.append(
            (value, max(min(least, value) - half, low), min(max(most, value) + half, high))
        )
    return found


def rows_missed(aggregate: Aggregate, epsilon: Fraction, rows: int) -> tuple[float, float]:
    """By about how many rows a choice misses, and how far its interval reaches."""
    if aggregate.kind == "mode":
        return float(rows / epsilon), float(rows / epsilon) * math.log(
            len(candidates(aggregate)) / 0.05
        )
    scale = float(4 * rows / epsilon) * max(aggregate.level, 1 - aggregate.level)
    return scale, 2 * scale * math.log(len(candidates(aggregate)) / 0.025)


def _scores(counts: Counts, level: int, shift: int) -> Counts:
    """Minus each candidate's distance from the target rank. Some candidate always scores 0."""
    through = counts.cumsum() * _PARTS
    target = level * int(counts.sum()) + shift
    too_high, too_low = through - counts * _PARTS - target, target - through
    too_high[0] = too_low[-1] = 0
    return np.asarray(-np.maximum(np.maximum(too_high, too_low), 0))
