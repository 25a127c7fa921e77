"""Estimates, from reports or from counts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hushtally.errors import InputError
from hushtally.mechanisms.randomiser import plain_text
from hushtally.metric import Metric
from hushtally.registry import MAX_CANDIDATES
from hushtally_analysis import scores
from hushtally_analysis.decoders import DECODERS
from hushtally_analysis.shares import best_shares, intervals
from hushtally_analysis.versions import combine
from hushtally_collector import counting


@dataclass(frozen=True)
class Estimate:
    value: str
    share: float
    """The best estimate of the fraction of reported events that had this value."""
    raw: float
    """The unbiased estimate, which may be negative."""
    low: float
    """With `high`, a 95% interval built on `raw`."""
    high: float


@dataclass(frozen=True, kw_only=True)
class Result:
    app: str
    metric: str
    reports: int
    epsilon: float
    """Of one report; the largest among the versions combined."""
    mae: float | None = None
    top_k_recall: float | None = None
    estimates: tuple[Estimate, ...]
    """Every value, largest share first. Empty if there are no reports."""
    versions: tuple[str, ...] = ()
    """The fingerprints of the versions combined, in hex."""
    warnings: tuple[str, ...] = ()


def estimate(
    metric: Metric,
    reports: bytes,
    *,
    candidates: Iterable[str] | None = None,
    truth: Mapping[str, float] | None = None,
    top: int = 10,
) -> Result:
    """Estimate from reports laid end to end.

    candidates: for RAPPOR, in place of the registry's.
    truth: true counts by value, to fill in `mae` and `top_k_recall`, whose k is `top`.
    """
    if not isinstance(reports, bytes | bytearray | memoryview):
        raise InputError('Reports must be bytes. Join a list of them with b"".join(reports).')
    layout, reports = metric._randomiser.layout, bytes(reports)
    if reports and (
        problem := counting.length_problem(layout, reports)
        or counting.content_problem(layout, reports)
    ):
        raise InputError(f"These are not reports of {metric.name}. {problem}")
    return from_counts([(metric, counting.count(layout, reports))], candidates, truth, top)


def from_counts(
    versions: Sequence[tuple[Metric, counting.Counts]],
    candidates: Iterable[str] | None,
    truth: Mapping[str, float] | None,
    top: int,
) -> Result:
    """`versions` are one metric's, the latest last."""
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    listed = _candidates([metric for metric, _ in versions], candidates)
    latest = versions[-1][0]
    used = [(metric, counts) for metric, counts in versions if counting.total(counts)]
    result = Result(
        app=latest.app,
        metric=latest.name,
        reports=sum(counting.total(counts) for _, counts in used),
        epsilon=max((metric.epsilon for metric, _ in used), default=latest.epsilon),
        estimates=(),
        versions=tuple(metric.fingerprint.hex() for metric, _ in used),
    )
    if not used:
        why = f" Devices send theirs after each {latest.period} ends." * (latest.unit == "device")
        return replace(result, warnings=(f"There are no reports to estimate from.{why}",))

    decoded = combine(
        [
            (DECODERS[m.mechanism].decode(m._randomiser, counts, listed), counting.total(counts))
            for m, counts in used
        ]
    )
    shares, (low, high) = best_shares(decoded), intervals(decoded)
    figures = np.column_stack([shares, decoded.raw, low, high]).tolist()
    order = np.lexsort((-decoded.raw, -shares))
    estimates = tuple(Estimate(decoded.values[index], *figures[index]) for index in order)
    result = replace(result, estimates=estimates, warnings=decoded.warnings)
    if truth is None:
        return result
    ranked = {each.value: each.share for each in estimates}
    true = scores.true_shares(truth, ranked if decoded.complete else None)
    return replace(
        result,
        mae=scores.mean_absolute_error(ranked, true),
        top_k_recall=scores.top_k_recall(list(ranked), true, top),
    )


def _candidates(metrics: Sequence[Metric], given: Iterable[str] | None) -> Sequence[str]:
    if given is None:
        return next((metric.candidates for metric in reversed(metrics) if metric.candidates), ())
    if all(metric.categories for metric in metrics):
        raise InputError(f"Candidates are for RAPPOR, and {metrics[-1].name} lists its categories.")
    listed = list(dict.fromkeys(map(plain_text, [given] if isinstance(given, str) else given)))
    if len(listed) > MAX_CANDIDATES:
        raise InputError(f"The limit is {MAX_CANDIDATES:,} candidates, not {len(listed):,}.")
    return listed
