"""The error that each mechanism would have, from its variance, before any report exists."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hushtally.errors import InputError
from hushtally.mechanisms.thresholds import MAX_EPSILON, MIN_EPSILON
from hushtally_analysis import trials
from hushtally_analysis.decoders import DECODERS
from hushtally_analysis.frames import Rows, Tabular, rows_of
from hushtally_analysis.intervals import Z_95

# A mechanism this near the best is as good, and the one with fewer bytes is recommended.
_AS_GOOD = 1.01
_MEAN_SIZE = math.sqrt(2 / math.pi)  # of a normal error, in standard deviations


@dataclass(frozen=True)
class Option:
    mechanism: str
    epsilon: float | None
    """This or `reports` is None if it was solved for, and none reaches the error."""
    reports: int | None
    mae: float | None
    """The expected mean absolute error of `raw`."""
    bytes: int
    """Of one report."""
    margin: float | None
    """Half the width of a typical 95% interval."""


@dataclass(frozen=True)
class Plan(Tabular):
    recommended: str
    categories: int
    mechanisms: tuple[Option, ...]

    def _rows(self) -> Rows:
        return rows_of(Option, self.mechanisms)


def plan(
    categories: int,
    *,
    epsilon: float | None = None,
    reports: int | None = None,
    error: float | None = None,
) -> Plan:
    """Give two of `epsilon`, `reports` and `error`, and it finds the third for each mechanism.

    `error` is the mean absolute error of `raw`. The shares are taken to follow Zipf's law, which
    matters only at a large ε.
    """
    if [epsilon, reports, error].count(None) != 1:
        raise InputError("Give exactly two of epsilon, reports and error. The third is worked out.")
    if reports is not None:
        trials.require("reports", reports, 1, trials.MAX_REPORTS)
    if error is not None:
        trials.require("error", error, 1e-9, 1.0)
    values = trials.numbered(categories)
    options = tuple(
        _option(mechanism, values, epsilon, reports, error)
        for mechanism in trials.mechanisms_for(values)
    )
    solved = "mae" if error is None else "reports" if reports is None else "epsilon"
    costs = {each: getattr(each, solved) for each in options if each.mae is not None}
    if not costs:
        raise InputError(f"No mechanism can reach an error of {error:g}. Allow a larger error.")
    good = [each for each, cost in costs.items() if cost <= _AS_GOOD * min(costs.values())]
    best = min(good, key=lambda each: (each.bytes, costs[each]))
    return Plan(best.mechanism, categories, options)


def _option(
    mechanism: str,
    values: tuple[str, ...],
    epsilon: float | None,
    reports: int | None,
    error: float | None,
) -> Option:
    probe = trials.trial_metric(mechanism, values, 1.0)
    shares = np.r_[trials.zipf(len(values)), [0.0] * bool(probe.categories)]

    def mae(epsilon: float, reports: int) -> float:
        randomiser = trials.trial_metric(mechanism, values, epsilon)._randomiser
        variances = DECODERS[mechanism].variances(randomiser, shares, reports)
        return _MEAN_SIZE * float(np.sqrt(variances).mean())

    if error is not None and epsilon is not None:
        given = epsilon
        reports = _least(lambda count: mae(given, count) <= error, 1, trials.MAX_REPORTS)
    elif error is not None and reports is not None:
        count, scale = reports, round(1 / MIN_EPSILON)  # ε in thousandths, rounded up
        steps = _least(
            lambda steps: mae(steps / scale, count) <= error, 1, int(MAX_EPSILON) * scale
        )
        epsilon = steps / scale if steps else None
    expected = mae(epsilon, reports) if epsilon is not None and reports is not None else None
    margin = None if expected is None else Z_95 * expected / _MEAN_SIZE
    return Option(mechanism, epsilon, reports, expected, probe.report_bytes, margin)


def _least(enough: Callable[[int], bool], low: int, high: int) -> int | None:
    found = low + bisect_left(range(low, high + 1), True, key=enough)
    return found if found <= high else None
