"""The error that each mechanism would have, from its variance, before any report exists."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hushtally_analysis import trials
from hushtally_analysis.decoders import DECODERS
from hushtally_analysis.discovery import least_findable
from hushtally_analysis.intervals import Z_95
from hushtally_analysis.versions import span
from hushtally_core.errors import InputError
from hushtally_core.limits import require
from hushtally_core.mechanisms import MECHANISMS
from hushtally_core.mechanisms.discover import Discover
from hushtally_core.mechanisms.thresholds import MAX_EPSILON, MIN_EPSILON
from hushtally_core.metric import Metric
from hushtally_files.tabular import Rows, Tabular, rows_of

# A mechanism this near the best is as good, and the one with fewer bytes is recommended.
_AS_GOOD = 1.01
_MOST_BYTES = 1024  # of a report that is recommended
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
        require("reports", reports, 1, trials.MAX_REPORTS)
    if categories is not None:
        values = trials.numbered(categories)
        makers = [partial(trials.trial_metric, m, values) for m in trials.mechanisms_for(values)]
    elif range is not None:
        names = (name for name, kind in MECHANISMS.items() if "range" in kind.keys)
        makers = [partial(trials.trial_metric, name, (), range=list(range)) for name in names]
    else:
        makers = [partial(trials.trial_metric, "discover", (), max_bytes=max_bytes)]
    if error is not None:
        bottom, top = span([makers[0](1.0)])
        require("error", error, 1e-9 * (top - bottom), top - bottom)
    options = tuple(_option(make, epsilon, reports, error) for make in makers)
    solved = "mae" if error is None else "reports" if reports is None else "epsilon"
    costs = {each: getattr(each, solved) for each in options if each.mae is not None}
    costs = {each: cost for each, cost in costs.items() if each.bytes <= _MOST_BYTES} or costs
    if not costs:
        raise InputError(f"No mechanism can reach an error of {error:g}. Allow a larger error.")
    good = [each for each, cost in costs.items() if cost <= _AS_GOOD * min(costs.values())]
    best = min(good, key=lambda each: (each.bytes, costs[each]))
    return Plan(best.mechanism, categories, options)


def _option(
    make: Callable[[float], Metric], epsilon: float | None, reports: int | None, error: float | None
) -> Option:
    probe = make(1.0)
    listed, (bottom, top) = len(probe.categories[:-1] or probe.candidates), span([probe])
    shares = np.r_[trials.zipf(listed) if listed else [0.0], [0.0] * bool(probe.categories)]

    def mae(epsilon: float, reports: int) -> float:
        variances = DECODERS[probe.mechanism].variances(make(epsilon)._randomiser, shares, reports)
        return _MEAN_SIZE * float(np.sqrt(variances).mean()) * (top - bottom)

    if error is not None and epsilon is not None:
        given = epsilon
        reports = _least(lambda count: mae(given, count) <= error, 1, trials.MAX_REPORTS)
    elif error is not None and reports is not None:
        count, scale = reports, round(1 / MIN_EPSILON)  # ε in thousandths, rounded up
        steps = _least(
            lambda steps: mae(steps / scale, count) <= error, 1, int(MAX_EPSILON) * scale
        )
        epsilon = steps / scale if steps else None
    if epsilon is None or reports is None:
        return Option(probe.mechanism, epsilon, reports, None, probe.report_bytes, None)
    metric, expected = make(epsilon), mae(epsilon, reports)
    searched, margin = metric._randomiser, Z_95 * expected / _MEAN_SIZE
    findable = least_findable(searched, reports) if isinstance(searched, Discover) else None
    return Option(
        probe.mechanism, epsilon, reports, expected, metric.report_bytes, margin, findable
    )


def _least(enough: Callable[[int], bool], low: int, high: int) -> int | None:
    found = low + bisect_left(range(low, high + 1), True, key=enough)
    return found if found <= high else None
