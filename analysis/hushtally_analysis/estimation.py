"""Makes a Result, from reports or from their counts."""

from collections.abc import Iterable, Mapping

from hushtally_analysis import reliability, versions
from hushtally_analysis.answers import ANSWERS
from hushtally_analysis.results import Result
from hushtally_core.errors import InputError
from hushtally_core.metric import Metric
from hushtally_store import counting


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
    layout, reports = metric.layout, bytes(reports)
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
    false_alarm: float = reliability.FALSE_ALARM,
) -> Result:
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    counted, left_out = versions.combinable(counted)
    listed = versions.values_for(counted, candidates)
    latest, used = counted[-1][0], versions.with_reports(counted)
    answer = ANSWERS[latest.kind.answer]
    if not used:
        why = f" Devices send theirs after each {latest.period} ends." * (latest.unit == "device")
        none = f"There are no reports to estimate from.{why}"
        return Result.about(counted, reports=0, warnings=(none,))

    alarms = reliability.dishonest(used, false_alarm)
    warnings = (*alarms, *left_out, *versions.mismatches(used))
    reports = versions.reports_in(used)
    result = answer.result.about(counted, reports=reports, suspect=bool(alarms), warnings=warnings)
    return answer.fill(result, used, versions.decode(used, listed), truth, top)
