"""The error that each mechanism would have, from its variance, before any report exists."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hushtally_analysis import synthetic
from hushtally_analysis.decoders import decoder_of
from hushtally_analysis.intervals import Z_95
from hushtally_core.accuracy import MAX_PLANNED_REPORTS, MEAN_ERROR, recommend
from hushtally_core.errors import InputError, require
from hushtally_core.kinds import KIND_OF
from hushtally_core.mechanisms.thresholds import MAX_EPSILON, MIN_EPSILON
from hushtally_core.metric import Metric
from hushtally_files.tabular import Rows, Tabular, rows_of

Maker = Callable[[float], Metric]  # makes one mechanism's metric at any ε


@dataclass(frozen=True)
class Option:
    mechanism: str
    epsilon: float | None
    """None if it was solved for and no ε reaches the error. The same goes for `reports`."""
    reports: int | None
    mae: float | None
    """The expected mean absolute error of `raw`."""
    bytes: int
    """The size of one report."""
    margin: float | None
    """Half the width of a typical 95% interval."""
    findable: float | None = None
    """For `discover`, about the smallest share that it finds."""


@dataclass(frozen=True)
class Plan(Tabular):
    recommended: str
    categories: int | None
    mechanisms: tuple[Option, ...]

    def to_rows(self) -> Rows:
        return rows_of(Option, self.mechanisms)


def plan(
    categories: int | None = None,
    *,
    range: tuple[float, float] | None = None,
    max_bytes: int | None = None,
    epsilon: float | None = None,
    reports: int | None = None,
    error: float | None = None,
) -> Plan:
    """Give two of `epsilon`, `reports` and `error`, and it finds the third for each mechanism.

    The metric is a list of `categories`, numbers in a `range`, or unknown strings of `max_bytes`.
    `error` is the mean absolute error of `raw`, or of the mean. The shares are taken to follow
    Zipf's law, which matters only at a large ε.
    """
    if [categories, range, max_bytes].count(None) != 2:
        raise InputError("Give exactly one of categories, range and max_bytes.")
    if [epsilon, reports, error].count(None) != 1:
        raise InputError("Give exactly two of epsilon, reports and error. The third is worked out.")
    if reports is not None:
        require("reports", reports, 1, MAX_PLANNED_REPORTS)
    values: tuple[str, ...] = () if categories is None else synthetic.numbered(categories)
    given = {"range": None if range is None else list(range), "max_bytes": max_bytes}
    keys: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    takers = [name for name, kind in KIND_OF.items() if keys.keys() <= {*kind.keys}]
    names = synthetic.mechanisms_for(values) if values else takers
    makers: list[Maker] = [partial(synthetic.trial_metric, name, values, **keys) for name in names]
    if error is not None:
        bottom, top = makers[0](1.0).kind.span
        require("error", error, 1e-9 * (top - bottom), top - bottom)
    options = tuple(_option(make, len(values), epsilon, reports, error) for make in makers)
    solved = "mae" if error is None else "reports" if reports is None else "epsilon"
    reached = [each for each in options if each.mae is not None]
    if not reached:
        raise InputError(f"No mechanism can reach an error of {error:g}. Allow a larger error.")
    best = recommend({each.mechanism: (each.bytes, getattr(each, solved)) for each in reached})
    return Plan(best, categories, options)


def _option(
    make: Maker, listed: int, epsilon: float | None, reports: int | None, error: float | None
) -> Option:
    probe = make(1.0)
    bottom, top = probe.kind.span
    shares = np.zeros(max(len(decoder_of(probe).values(probe.candidates)), 1))
    shares[:listed] = synthetic.zipf(listed)

    def mae(epsilon: float, reports: int) -> float:
        variances = decoder_of(make(epsilon)).variances(shares, reports)
        return MEAN_ERROR * float(np.sqrt(variances).mean()) * (top - bottom)

    if error is not None and epsilon is not None:
        given = epsilon
        reports = _least(lambda count: mae(given, count) <= error, 1, MAX_PLANNED_REPORTS)
    elif error is not None and reports is not None:
        count, scale = reports, round(1 / MIN_EPSILON)  # ε in thousandths, rounded up
        steps = _least(
            lambda steps: mae(steps / scale, count) <= error, 1, int(MAX_EPSILON) * scale
        )
        epsilon = steps / scale if steps else None
    if epsilon is None or reports is None:
        return Option(probe.mechanism, epsilon, reports, None, probe.report_bytes, None)
    expected, findable = mae(epsilon, reports), decoder_of(make(epsilon)).least_findable(reports)
    margin, size = Z_95 * expected / MEAN_ERROR, make(epsilon).report_bytes
    return Option(probe.mechanism, epsilon, reports, expected, size, margin, findable)


def _least(enough: Callable[[int], bool], low: int, high: int) -> int | None:
    found = low + bisect_left(range(low, high + 1), True, key=enough)
    return found if found <= high else None
