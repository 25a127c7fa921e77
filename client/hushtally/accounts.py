"""Where each of a client's events has got to. These counts stay on the device."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from hushtally import policy, threads

log = logging.getLogger("hushtally")


@dataclass(frozen=True)
class Stats:
    """recorded = sent + queued + over_budget + dropped, at every moment."""

    recorded: int = 0
    """Events given to this client in this process, plus reports that it found left queued."""
    sent: int = 0
    """Acknowledged by the collector."""
    queued: int = 0
    """In memory or in the outbox."""
    over_budget: int = 0
    """Past the metric's cap, so never randomised or sent."""
    dropped: int = 0
    """Given up: an unknown metric, an opt-out, a full queue, a broken folder or a refusal."""


class Accounts:
    """An event is queued until it is counted as something else, so the sum always holds."""

    def __init__(self) -> None:
        self.lock = threads.Lock()
        self.recorded = self.sent = self.over_budget = self.dropped = 0
        self._watched: dict[bytes, int] = {}
        self._warned: set[str] = set()

    def stats(self) -> Stats:
        with self.lock:
            sent, over_budget, dropped = self.sent, self.over_budget, self.dropped
            recorded = self.recorded
        return Stats(recorded, sent, recorded - sent - over_budget - dropped, over_budget, dropped)

    def watch(self, reports_by_batch: Mapping[bytes, int]) -> None:
        """Note which batches hold our reports. Any process on the folder may send them."""
        with self.lock:
            for batch, reports in reports_by_batch.items():
                self._watched[batch] = self._watched.get(batch, 0) + reports

    def watched(self) -> list[bytes]:
        with self.lock:
            return list(self._watched)

    def settle(self, was_sent: Mapping[bytes, bool]) -> None:
        with self.lock:
            for batch, sent in was_sent.items():
                reports = self._watched.pop(batch, 0)
                if sent:
                    self.sent += reports
                else:
                    self.dropped += reports

    def warn_once(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < policy.WARNINGS:
            self._warned.add(message)
            log.warning("hushtally: %s", message)
