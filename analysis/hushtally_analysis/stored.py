"""Estimates from a store's tallies."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date

from hushtally_analysis import reliability, versions
from hushtally_analysis.estimation import from_counts
from hushtally_analysis.results import Result
from hushtally_analysis.selection import Selection
from hushtally_core.errors import InputError
from hushtally_store import definitions
from hushtally_store.interface import Store

MAX_ROWS = 2_000_000  # groups × values


def estimate_stored(
    store: Store,
    metric: str,
    *,
    app: str | None = None,
    since: date | None = None,
    until: date | None = None,
    where: Mapping[str, str] | None = None,
    by: str | None = None,
    candidates: Iterable[str] | None = None,
    truth: Mapping[str, float] | None = None,
    top: int = 10,
) -> Result:
    """Estimates from every report of `metric` that was acknowledged before the call.

    since, until: the first and last UTC dates on which a period may begin.
    where: labels that a report must carry.
    by: "hour", "day", "week" or a label's name, to fill in `groups`.
    The other arguments are as in `estimate`.
    """
    selection = Selection.of(store, definitions.versions(store, metric, app), since, until, where)
    store.settle()
    return from_selection(selection, by, candidates, truth, top)


def from_selection(
    selection: Selection,
    by: str | None = None,
    candidates: Iterable[str] | None = None,
    truth: Mapping[str, float] | None = None,
    top: int = 10,
) -> Result:
    if by is None:
        return selection.warn(from_counts(selection.total(), candidates, truth, top))
    # The total is added up from the groups, so that they agree even while reports keep arriving.
    groups, whole = selection.groups(by), selection.zeros()
    for counted in groups.values():
        for (_, into), (_, counts) in zip(whole, counted, strict=True):
            into += counts
    kept = versions.combinable(whole)[0]
    if candidates is not None or any(metric.kind.takes_candidates for metric, _ in kept):
        candidates = versions.values_for(kept, candidates)  # every group shows the same strings
    false_alarm = reliability.FALSE_ALARM / (len(groups) + 1)
    result = from_counts(whole, candidates, truth, top, false_alarm)
    if (rows := len(groups) * len(result.estimates)) > MAX_ROWS:
        raise InputError(
            f"By {by}, this metric has {rows:,} rows, and the limit is {MAX_ROWS:,}."
            " Narrow the dates or the labels."
        )
    parts = tuple(
        replace(from_counts(own, candidates, false_alarm=false_alarm), group=name)
        for name, counted in groups.items()
        if versions.reports_in(own := versions.like(kept, counted))
    )
    suspect = any(each.suspect for each in (result, *parts))
    return selection.warn(replace(result, by=by, groups=parts, suspect=suspect))
