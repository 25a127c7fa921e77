"""Means over runs with their intervals, tests of them, and the most that an ε allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from hushtally_curator.columns import Floats

FALSE_POSITIVE_RATE = 0.01  # of false positives


@dataclass(frozen=True)
class Figure:
    measure: str
    value: float
    low: float
    """With `high`, a 95% interval over the runs."""
    high: float
    against: float | None = None
    """What it is tested against: chance, a baseline, or no protection."""
    p_value: float | None = None


def mean_of(
    measure: str, values: Sequence[float], against: Sequence[float] | None, step: float
) -> Figure:
    """With a t-test against `against`, run for run.

    One row moves a value by about `step`, so runs that happen to tie are no surer than that.
    """
    mean, runs = float(np.mean(values)), len(values)
    spread = max(float(np.std(values, ddof=1)), 0 if against is None else step)
    reach = float(stats.t.ppf(0.975, runs - 1)) * spread / math.sqrt(runs)
    top = math.inf if measure == "seconds" else 1.0
    ends = max(mean - reach, 0.0), min(mean + reach, top)
    if against is None:
        return Figure(measure, mean, *ends)
    gaps = np.subtract(values, against)
    error = max(float(gaps.std(ddof=1)), step) / math.sqrt(runs)
    chance = float(2 * stats.t.sf(abs(gaps.mean()) / error, runs - 1))
    return Figure(measure, mean, *ends, float(np.mean(against)), chance)


def share_of(measure: str, right: Sequence[bool]) -> Figure:
    """Of guesses that had an even chance."""
    test = stats.binomtest(sum(right), len(right))
    ends = map(float, test.proportion_ci())
    return Figure(measure, float(test.statistic), next(ends), next(ends), 0.5, float(test.pvalue))


def holm(chances: Sequence[float]) -> list[float]:
    """p-values that keep the chance of any false alarm among them, however they are related."""
    order = np.argsort(chances)
    raised = np.maximum.accumulate(np.array(chances)[order] * np.arange(len(order), 0, -1))
    return list(raised.clip(max=1)[np.argsort(order)].tolist())


def true_positive_rate(scores: Floats, members: NDArray[np.bool_]) -> float:
    """Of members found, where LOW_RATE of the others are accused.

    Each is ranked among the others, with ties settled at random. So a guess gives LOW_RATE on
    average, however few the rows.
    """
    others = np.sort(scores[~members])
    below, through = (others.searchsorted(scores[members], side) for side in ("left", "right"))
    room = FALSE_POSITIVE_RATE * (len(others) + 1) - (len(others) - through)
    return float((room / (through - below + 1)).clip(0, 1).mean())


def most_auc(epsilon: float, delta: float) -> float:
    return min(1 / (1 + math.exp(-epsilon)) + delta, 1.0)


def max_true_positive_rate(epsilon: float, delta: float) -> float:
    return min(
        math.exp(epsilon) * FALSE_POSITIVE_RATE + delta,
        1 - math.exp(-epsilon) * (1 - FALSE_POSITIVE_RATE - delta),
        1.0,
    )
