"""Estimates, from reports or from counts."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from hushtally_analysis import cautions, scores, versions
from hushtally_analysis.decoders.decoder import Decoded
from hushtally_analysis.intervals import detected, intervals, ranks
from hushtally_analysis.means import with_mean
from hushtally_analysis.results import Estimate, Result, versions_of
from hushtally_analysis.shares import best_shares
from hushtally_core.errors import InputError
from hushtally_core.metric import Metric
from hushtally_store import counting

Found = TypeVar("Found", bound=Result)


def estimate(
    metric: Metric,
    reports: bytes,
    *,
    candidates: Iterable[str] | None = None,
    truth: Mapping[str, float] | None = None,
    top: int = 10,
) -> Result:
    """Estimate from reports laid end to end.

    candidates: for RAPPOR, in place of the registry's; for discover, in place of its search.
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
    counted: versions.Counted,
    candidates: Iterable[str] | None = None,
    truth: Mapping[str, float] | None = None,
    top: int = 10,
    false_alarm: float = cautions.FALSE_ALARM,
) -> Result:
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    counted, left_out = versions.of_one_kind(counted)
    listed = versions.values_for(counted, candidates)
    latest, used = counted[-1][0], versions.with_reports(counted)
    result = Result(
        app=latest.app,
        metric=latest.name,
        reports=versions.reports_in(used),
        epsilon=max((metric.epsilon for metric, _ in used), default=latest.epsilon),
        versions=versions_of(used),
    )
    if not used:
        why = f" Devices send theirs after each {latest.period} ends." * (latest.unit == "device")
        return replace(result, warnings=(f"There are no reports to estimate from.{why}",))

    alarms = cautions.dishonest(used, false_alarm)
    warnings = (*alarms, *left_out, *versions.mismatches(used))
    result = replace(result, suspect=bool(alarms), warnings=warnings)
    if latest.range:
        return with_mean(result, used, truth)
    decoded = versions.decode(used, listed)
    if not decoded.values:
        return replace(result, warnings=(*warnings, cautions.nothing_found(used)))
    return with_shares(result, decoded, truth, top)


def with_shares(
    result: Found, decoded: Decoded, truth: Mapping[str, float] | None = None, top: int = 10
) -> Found:
    estimates, warnings = _estimates(decoded), result.warnings
    few = cautions.too_few(decoded, result.reports, any(each.detected for each in estimates))
    result = replace(result, estimates=estimates, warnings=(*warnings, *decoded.warnings, *few))
    ranked = {each.value: each.share for each in estimates}
    if not decoded.complete:
        (low,), (high,) = (end.tolist() for end in intervals(versions.unlisted(decoded)))
        share = min(max(1 - sum(ranked.values()), 0.0), 1.0)
        result = replace(result, unexplained=share, unexplained_low=low, unexplained_high=high)
    if truth is None:
        return result
    true = scores.true_shares(truth, ranked if decoded.complete else None)
    return replace(
        result,
        mae=scores.mean_absolute_error(ranked, true),
        top_k_recall=scores.top_k_recall(list(ranked), true, top),
    )


def _estimates(decoded: Decoded) -> tuple[Estimate, ...]:
    shares, (low, high) = best_shares(decoded), intervals(decoded)
    order = np.lexsort((-decoded.raw, -shares))
    columns = (shares, decoded.raw, low, high, detected(decoded), *ranks(low, high))
    values = [decoded.values[index] for index in order]
    return tuple(map(Estimate, values, *(column[order].tolist() for column in columns)))
