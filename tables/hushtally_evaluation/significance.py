"""Confidence intervals and tests for the measures, and the best attack that an ε allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from hushtally_curator.columns import Floats

FALSE_POSITIVE_RATE = 0.01


@dataclass(frozen=True)
class Figure:
    measure: str
    value: float
    low: float
    """With `high`, a 95% interval over the runs."""
    high: float
    against: float | None = None
    """The value that `p_value` compares it with: chance, a baseline, or no protection."""
    p_value: float | None = None


def mean_of(
    measure: str, values: Sequence[float], against: Sequence[float] | None, step: float
) -> Figure:
    """The mean of `values` with its Student interval, and a paired t-test against `against`.

    One row moves a value by about `step`, which is a floor on the spread. Without that floor, runs
    that happened to tie would look certain.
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
    """The fraction of guesses that were right, with an exact binomial test against one half."""
    test = stats.binomtest(sum(right), len(right))
    ends = map(float, test.proportion_ci())
    return Figure(measure, float(test.statistic), next(ends), next(ends), 0.5, float(test.pvalue))


def holm(chances: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, which bound the chance of any false alarm under any dependence."""
    order = np.argsort(chances)
    raised = np.maximum.accumulate(np.array(chances)[order] * np.arange(len(order), 0, -1))
    return list(raised.clip(max=1)[np.argsort(order)].tolist())


def true_positive_rate(scores: Floats, members: NDArray[np.bool_]) -> float:
    """The fraction of members that an attack finds at FALSE_POSITIVE_RATE.

    Each member is ranked among the non-members, with ties broken at random. So guessing gives
    FALSE_POSITIVE_RATE on average, however few the rows.
    """
    others = np.sort(scores[~members])
    below, through = (others.searchsorted(scores[members], side) for side in ("left", "right"))
    room = FALSE_POSITIVE_RATE * (len(others) + 1) - (len(others) - through)
    return float((room / (through - below + 1)).clip(0, 1).mean())


def most_auc(epsilon: float, delta: float) -> float:
    return min(1 / (1 + math.exp(-epsilon)) + delta, 1.0)


def max_true_positive_rate(epsilon: float, delta: float) -> float:
    rate, ratio = FALSE_POSITIVE_RATE, math.exp(epsilon)
    return min(ratio * rate + delta, 1 - (1 - rate - delta) / ratio, 1.0)
