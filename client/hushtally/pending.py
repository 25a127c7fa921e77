"""Events that are recorded but not yet saved: the only place where the SDK holds true values."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hushtally import policy, threads
from hushtally.accounts import Accounts
from hushtally.metric import Metric
from hushtally.periods import period_start


@dataclass(frozen=True, repr=False)
class Events:
    """Of one metric and period, in order, cleaned for the metric's randomiser."""

    metric: Metric
    start: int
    inputs: list[Any]


class Pending:
    def __init__(self, accounts: Accounts, bell: threads.Bell) -> None:
        self._accounts, self._bell = accounts, bell
        self._groups: dict[tuple[str, int], Events] = {}
        self.accepting = True
        # Events ever added, and how many of them have since been saved or given up.
        self.added = self.cleared = 0

    def add(self, metric: Metric, value: object) -> None:
        """Whether an event is kept depends only on counts, never on its value."""
        cleaned, accounts = metric._randomiser.clean(value), self._accounts
        key = (metric.name, period_start(metric.period, time.time()))
        with accounts.lock:
            accounts.recorded += 1
            group = self._groups.get(key)
            if group and len(group.inputs) >= metric.max_reports and metric.unit == "event":
                accounts.over_budget += 1
            elif not self.accepting or self.added - self.cleared >= policy.PENDING_EVENTS:
                accounts.dropped += 1
            else:
                if group is None:
                    group = self._groups.setdefault(key, Events(metric, key[1], []))
                    self._bell.ring()
                group.inputs.append(cleaned)
                self.added += 1

    def take(self) -> list[Events]:
        with self._accounts.lock:
            groups, self._groups = self._groups, {}
        return list(groups.values())

    def clear(self, events: int, *, over_budget: int = 0, dropped: int = 0) -> None:
        """Account for events that were taken. The rest of them are now in the outbox."""
        with self._accounts.lock:
            self._accounts.over_budget += over_budget
            self._accounts.dropped += dropped
            self.cleared += events

    def discard(self) -> None:
        events = sum(len(group.inputs) for group in self.take())
        self.clear(events, dropped=events)


def in_commits(groups: list[Events]) -> Iterator[list[Events]]:
    """Regroup events into transactions of bounded work."""
    commit: list[Events] = []
    room = policy.COMMIT_BYTES
    for group in groups:
        weight = max(group.metric.report_bytes, policy.COMMIT_BYTES // policy.COMMIT_REPORTS)
        step = max(1, policy.COMMIT_BYTES // weight)
        if group.metric.unit == "device":  # makes one report, however many events there are
            step, weight = len(group.inputs) or 1, 0
        for at in range(0, len(group.inputs), step):
            inputs = group.inputs[at : at + step]
            if commit and len(inputs) * weight > room:
                yield commit
                commit, room = [], policy.COMMIT_BYTES
            commit.append(Events(group.metric, group.start, inputs))
            room -= len(inputs) * weight
    if commit:
        yield commit
