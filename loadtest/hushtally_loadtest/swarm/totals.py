"""Counts of calls and reports. They add up across seconds and processes, in bounded memory."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

# Latencies are counted in buckets that are each this much wider than the last.
_BUCKET = math.log(1.01)


@dataclass
class Totals:
    users: int = 0
    calls: int = 0  # including the failed calls
    reports: int = 0  # acknowledged
    unconfirmed: int = 0  # reports whose device gave up, so they may or may not be stored
    message_bytes: int = 0
    seconds_in_calls: float = 0
    failures: Counter[str] = field(default_factory=Counter)  # by cause
    truth: Counter[str] = field(default_factory=Counter)  # the acknowledged events, by value
    latencies: Counter[str] = field(default_factory=Counter)  # of acknowledged calls, by bucket

    def add(self, other: dict[str, Any]) -> None:
        """`other` is the `vars` of a Totals."""
        for name, more in other.items():
            if isinstance(held := getattr(self, name), Counter):
                held.update(more)
            else:
                setattr(self, name, held + more)

    def note_latency(self, milliseconds: float) -> None:
        self.latencies[str(math.ceil(math.log(max(milliseconds, 1e-3)) / _BUCKET))] += 1

    def percentile(self, percent: float) -> float | None:
        """A percentile of latency, in milliseconds. It is at most 1% too high."""
        left = self.latencies.total() * percent / 100
        for bucket in sorted(self.latencies, key=int):
            if (left := left - self.latencies[bucket]) <= 0:
                return math.exp(int(bucket) * _BUCKET)
        return None
