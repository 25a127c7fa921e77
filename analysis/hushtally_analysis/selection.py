"""Picks a metric's tallies out of a store by date and label, and adds them up."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import reduce
from typing import Self, TypeVar

from hushtally_analysis.results import Diff, Result
from hushtally_analysis.versions import Counted
from hushtally_core.errors import InputError, choices
from hushtally_core.metric import Metric
from hushtally_core.periods import SECONDS, period_start
from hushtally_core.registry import label_problem
from hushtally_core.textfile import normal
from hushtally_store import counting, definitions
from hushtally_store.interface import END_OF_TIME, Store, Tally

Found = TypeVar("Found", Result, Diff)

MAX_GROUPS = 2000
MAX_CELLS = 20_000_000  # in the counts of all groups together

_CUT_WEEKS = (
    "This metric has tallies kept by the week. Each week whose Monday is within the dates"
    " is counted whole, and others not at all. Give dates from a Monday to a Sunday."
)


@dataclass(frozen=True)
class Selection:
    store: Store
    versions: list[Metric]  # the latest last
    labels: Mapping[str, tuple[str, ...]]  # every label that any version declared
    first: int  # a period is selected if first <= its start < before, in seconds since 1970
    before: int
    where: Mapping[str, str]

    @classmethod
    def of(
        cls,
        store: Store,
        known: list[definitions.Definition],
        since: date | None = None,
        until: date | None = None,
        where: Mapping[str, str] | None = None,
    ) -> Self:
        first = _midnight(since) if since else 0
        before = _midnight(until) + SECONDS["day"] if until else END_OF_TIME
        if not isinstance(where or {}, Mapping):
            raise InputError('Give where as a dict, such as {"platform": "mac"}.')
        if since and until and first >= before:
            raise InputError(
                f"The range begins on {since}, after it ends on {until}. Swap the dates."
            )
        wanted = {name: normal(value) for name, value in (where or {}).items()}
        labels = reduce(definitions.Definition.merged, known).labels
        for name, value in wanted.items():
            if problem := label_problem(labels, name, value):
                raise InputError(problem)
        return cls(store, [each.metric for each in known], labels, first, before, wanted)

    @property
    def most_groups(self) -> int:
        cells = sum(counting.zeros(metric.layout).size for metric in self.versions)
        return max(1, min(MAX_GROUPS, MAX_CELLS // cells))

    def warn(self, finding: Found) -> Found:
        """Adds a warning if the dates fall inside weeks, whose tallies cannot be split."""
        ends = [end for end in (self.first, self.before) if 0 < end < END_OF_TIME]
        weekly = any(metric.period == "week" for metric in self.versions)
        if not weekly or all(period_start("week", end) == end for end in ends):
            return finding
        return replace(finding, warnings=tuple(dict.fromkeys((*finding.warnings, _CUT_WEEKS))))

    def tallies(self) -> Iterator[tuple[int, Tally]]:
        """Each selected tally, with the index of its version in `versions`."""
        for place, metric in enumerate(self.versions):
            for tally in self.store.tallies(
                metric.fingerprint, metric.layout, self.first, self.before
            ):
                if self.where.items() <= json.loads(tally.series.labels).items():
                    yield place, tally

    def zeros(self) -> Counted:
        return [(metric, counting.zeros(metric.layout)) for metric in self.versions]

    def total(self) -> Counted:
        counted = self.zeros()
        for place, tally in self.tallies():
            counted[place][1][:] += tally.counts
        return counted

    def groups(self, by: str) -> dict[str, Counted]:
        """The counts for each hour, day, week or value of a label. Empty groups are left out."""
        if by not in SECONDS and by not in self.labels:
            raise InputError(
                f"Cannot break down by {by!r}. {choices(by, [*SECONDS, *self.labels])}"
            )
        groups: dict[str, Counted] = {}
        for place, tally in self.tallies():
            name = _group(by, self.versions[place], tally)
            if name not in groups:
                if len(groups) == self.most_groups:
                    raise InputError(
                        f"By {by}, this metric has more than its limit of {len(groups):,} groups."
                        " Narrow the dates or the labels."
                    )
                groups[name] = self.zeros()
            groups[name][place][1][:] += tally.counts
        order = sorted(groups) if by in SECONDS else (*self.labels[by], *sorted(groups))
        return {name: groups[name] for name in order if name in groups}


def period_name(period: str, moment: int) -> str:
    start = datetime.fromtimestamp(period_start(period, moment), UTC)
    return start.strftime("%Y-%m-%dT%H:00Z" if period == "hour" else "%Y-%m-%d")


def _group(by: str, metric: Metric, tally: Tally) -> str:
    if by not in SECONDS:
        return str(json.loads(tally.series.labels).get(by, ""))
    if SECONDS[by] < SECONDS[metric.period]:
        raise InputError(
            f"{metric.name} has tallies kept by the {metric.period}, which cannot be split by"
            f" the {by}. Break it down by {metric.period}, or choose dates that have no such tally."
        )
    return period_name(by, tally.series.start)


def _midnight(day: date) -> int:
    if not isinstance(day, date):
        raise InputError(f"Give dates as datetime.date, not {day!r:.60}.")
    return (day.toordinal() - date(1970, 1, 1).toordinal()) * SECONDS["day"]
