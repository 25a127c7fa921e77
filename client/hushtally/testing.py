"""Lets an app's tests see what the app records, with no network, disk or noise.

with hushtally.testing.capture() as recorded:
    run_the_app()
assert recorded.values("feature") == ["search"]
"""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from hushtally.accounts import Stats
from hushtally.client import Client
from hushtally.mechanisms.randomiser import plain_text
from hushtally.metric import Metric

__all__ = ["Recorded", "capture"]


class Recorded:
    """What every Client was given, before any cap or noise."""

    def __init__(self) -> None:
        self.events: list[tuple[str, str]] = []
        """Each (metric, value), in order. A value that the metric does not list is `__other__`."""
        self.unknown_metrics: list[str] = []
        """Names that were recorded but are not in the registry."""

    def values(self, metric: str) -> list[str]:
        return [value for name, value in self.events if name == metric]


class _StandIn:
    """Takes the place of one client's worker."""

    def __init__(self, recorded: Recorded) -> None:
        self._recorded, self._out = recorded, False
        self._sent = self._dropped = 0

    def record(self, metric: Metric, value: object) -> None:
        if self._out:
            self._dropped += 1
            return
        listed = metric.categories
        seen = listed[metric._randomiser.clean(value)] if listed else plain_text(value)
        self._recorded.events.append((metric.name, seen))
        self._sent += 1

    def record_unknown(self, name: str) -> None:
        self._recorded.unknown_metrics.append(name)
        self._dropped += 1

    def stats(self) -> Stats:
        return Stats(self._sent + self._dropped, sent=self._sent, dropped=self._dropped)

    def flush(self, timeout: float) -> bool:
        return True

    def erase(self) -> bool:
        return True

    def opt_out(self) -> bool:
        self._out = True
        return True

    def opt_in(self) -> bool:
        self._out = False
        return True

    def opted_out(self) -> bool:
        return self._out


@contextmanager
def capture() -> Iterator[Recorded]:
    """Divert every Client in this process, whenever it was made, until the block ends."""
    recorded = Recorded()
    stand_ins: dict[Client, _StandIn] = {}

    def stand_in(client: Client) -> _StandIn:
        return stand_ins.setdefault(client, _StandIn(recorded))

    with mock.patch.object(Client, "_worker", stand_in):
        yield recorded
