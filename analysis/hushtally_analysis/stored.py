"""Estimates from a store's tallies."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from functools import reduce

from hushtally.errors import InputError
from hushtally.periods import SECONDS
from hushtally.registry import label_problem
from hushtally.textfile import normal
from hushtally_analysis.estimation import Result, from_counts
from hushtally_collector import counting, definitions
from hushtally_collector.stores.interface import END_OF_TIME, Store


def estimate_stored(
    store: Store,
    metric: str,
    *,
    app: str | None = None,
    since: date | None = None,
    until: date | None = None,
    where: Mapping[str, str] | None = None,
    candidates: Iterable[str] | None = None,
    truth: Mapping[str, float] | None = None,
    top: int = 10,
) -> Result:
    """Covers every report that was acknowledged before the call, in every version of `metric`.

    since, until: the first and last UTC dates on which a period may begin.
    where: labels that a report must carry.
    The rest are as for `estimate`.
    """
    first = _midnight(since) if since else 0
    before = _midnight(until) + SECONDS["day"] if until else END_OF_TIME
    if since and until and first >= before:
        raise InputError(f"The range begins on {since}, after it ends on {until}. Swap the dates.")
    versions = definitions.versions(store, metric, app)
    wanted = {name: normal(value) for name, value in (where or {}).items()}
    declared = reduce(definitions.Definition.merged, versions).labels
    for name, value in wanted.items():
        if problem := label_problem(declared, name, value):
            raise InputError(problem)

    store.settle()
    summed = []
    for version in versions:
        counts = counting.zeros(version.layout)
        for tally in store.tallies(version.metric.fingerprint, version.layout, first, before):
            if wanted.items() <= json.loads(tally.series.labels).items():
                counts += tally.counts
        summed.append((version.metric, counts))
    return from_counts(summed, candidates, truth, top)


def _midnight(day: date) -> int:
    return (day.toordinal() - date(1970, 1, 1).toordinal()) * SECONDS["day"]
