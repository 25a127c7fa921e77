"""Tries each mechanism at each ε on known data, over repeated runs.

Each run draws the counts from their exact law under the mechanism's real thresholds, as if every
event came from a new device, and gives them to the real estimator. So a run costs the same for any
number of reports, and makes no report.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from hushtally_analysis import scores, synthetic
from hushtally_analysis.decoders import decoder_of
from hushtally_analysis.estimation import from_counts
from hushtally_analysis.intervals import student_margin
from hushtally_core.accuracy import MAX_PLANNED_REPORTS
from hushtally_core.errors import InputError, choices, require
from hushtally_core.kinds import MECHANISMS
from hushtally_core.kinds.categories import MAX_CATEGORIES
from hushtally_core.metric import Metric
from hushtally_core.values import OTHER
from hushtally_files.tabular import Rows, Tabular, rows_of

EPSILONS = (0.5, 1.0, 2.0, 4.0)
MAX_RUNS = 10_000
MAX_EPSILONS = 20


@dataclass(frozen=True)
class Score:
    """Means over the runs. Each `low` and `high` is a 95% interval for its mean."""

    mechanism: str
    epsilon: float
    mae: float
    mae_low: float
    mae_high: float
    raw_mae: float
    top_k_recall: float
    top_k_recall_low: float
    top_k_recall_high: float
    bytes: int


@dataclass(frozen=True)
class Comparison(Tabular):
    categories: int
    reports: int
    runs: int
    top: int
    scores: tuple[Score, ...]

    def to_rows(self) -> Rows:
        return rows_of(Score, self.scores)


def compare(
    counts: Mapping[str, float] | None = None,
    *,
    categories: int | None = None,
    reports: int | None = None,
    epsilons: Sequence[float] = EPSILONS,
    mechanisms: Sequence[str] | None = None,
    runs: int = 20,
    top: int = 10,
    seed: int | None = None,
) -> Comparison:
    """On true `counts` by value, or else on Zipf(1.1) data over `categories` values (default 100).

    reports: the events in a run; by default the sum of `counts`, or 100,000.
    """
    require("runs", runs, 2, MAX_RUNS)
    require("The number of epsilons", len(epsilons), 1, MAX_EPSILONS)
    values, events = _data(counts, categories, reports)
    if top >= len(values):  # then the recall could hardly be anything but 1
        top = max(1, len(values) // 2)
    possible = synthetic.mechanisms_for(values)
    for name in mechanisms or ():
        if name not in MECHANISMS:
            raise InputError(f"There is no mechanism {name!r}. {choices(name, possible)}")
        if name not in possible:
            raise InputError(
                f"{name} cannot take a list of {len(values):,} values. Use {', '.join(possible)}."
            )
    metrics = {
        (name, float(epsilon)): synthetic.trial_metric(name, values, epsilon)
        for epsilon in sorted(epsilons)
        for name in mechanisms or possible
    }
    generator, found = np.random.default_rng(seed), []
    for (name, epsilon), metric in tqdm(metrics.items(), leave=False, disable=None):
        outcomes = [_run(metric, values, events, top, generator) for _ in range(runs)]
        mae, raw_mae, recall = map(_mean_with_interval, zip(*outcomes, strict=True))
        recall = (*recall[:2], min(recall[2], 1.0))
        found.append(Score(name, epsilon, *mae, raw_mae[0], *recall, metric.report_bytes))
    return Comparison(len(values), int(events.sum()), runs, top, tuple(found))


def _data(
    counts: Mapping[str, float] | None, categories: int | None, reports: int | None
) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    """The values, and the number of events for each value and for __other__."""
    if counts is None:
        values = synthetic.numbered(100 if categories is None else categories)
        shares, size = np.r_[synthetic.zipf(len(values)), 0], 100_000
    elif categories is not None:
        raise InputError("The counts say how many categories there are. Leave categories out.")
    else:
        true, size = scores.true_shares(counts, None), round(sum(dict(counts).values()))
        true[OTHER] = true.get(OTHER, 0) + true.pop("", 0)
        if not (values := tuple(value for value in true if value != OTHER)):
            raise InputError("No count has a value. Give each its value, as text.")
        require("The number of values", len(values), 1, MAX_CATEGORIES)
        shares = np.array([true.get(value, 0) for value in (*values, OTHER)])
    size = size if reports is None else reports
    require("reports", size, 1, MAX_PLANNED_REPORTS)
    return values, np.diff(np.round(np.r_[0, shares.cumsum()] * size)).astype(np.int64)


def _run(
    metric: Metric,
    values: tuple[str, ...],
    events: NDArray[np.int64],
    top: int,
    generator: np.random.Generator,
) -> tuple[float, float, float]:
    """The error of `share`, the error of `raw`, and the recall."""
    every = (*values, OTHER)
    counts = decoder_of(metric).simulate(every, events, generator)
    true = dict(zip(every, (events / events.sum()).tolist(), strict=True))
    estimates = from_counts([(metric, counts)], top=top).estimates
    shares = {each.value: each.share for each in estimates}
    return (
        scores.mean_absolute_error(shares, true),
        scores.mean_absolute_error({each.value: each.raw for each in estimates}, true),
        scores.top_k_recall(list(shares), true, top),
    )


def _mean_with_interval(samples: Sequence[float]) -> tuple[float, float, float]:
    mean, reach = float(np.mean(samples)), student_margin(samples)
    return mean, max(mean - reach, 0.0), mean + reach
