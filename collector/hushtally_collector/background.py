"""Background loops that outlive any failure of the store."""

import logging
import threading
import time
from collections.abc import Callable

from hushtally_core.logs import event
from hushtally_core.periods import SECONDS
from hushtally_store import definitions
from hushtally_store.interface import Store, StoreError

AGGREGATE_EVERY = 0.2
TIDY_EVERY = 60.0
RETRY_EVERY = 0.5


class BackgroundTasks:
    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self.failing: set[str] = set()

    def every(self, seconds: float, name: str, work: Callable[[], object]) -> None:
        """Do `work` now, then after each pause. No pause follows a call that returns True."""
        thread = threading.Thread(
            target=self._repeat, args=(seconds, name, work), name=name, daemon=True
        )
        self._threads.append(thread)
        thread.start()

    def look_after(self, store: Store, *, aggregate: bool, retention: int | None) -> None:
        def tidy() -> None:
            if retention is not None:
                expire(store, retention)
            store.tidy()

        if aggregate:
            # A few entries are left to gather, since each round costs a write to disk.
            self.every(AGGREGATE_EVERY, "aggregating", lambda: store.aggregate() >= 8)
        self.every(TIDY_EVERY, "tidying", tidy)

    def stop(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + 10
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _repeat(self, seconds: float, name: str, work: Callable[[], object]) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                pause = 0 if work() is True else seconds
            except Exception as error:
                if name not in self.failing:
                    cause = str(error) if isinstance(error, StoreError) else repr(error)[:200]
                    event(logging.ERROR, f"{name} is failing", cause=cause)
                self.failing.add(name)
                pause = max(seconds, RETRY_EVERY)
            else:
                if name in self.failing:
                    event(logging.INFO, f"{name} works again")
                self.failing.discard(name)


def expire(store: Store, retention_days: int) -> None:
    """Delete the tallies of periods that ended more than `retention_days` ago."""
    for fingerprint, definition in definitions.read(store, strict=False).items():
        age = retention_days * SECONDS["day"] + SECONDS[definition.metric.period]
        store.delete_tallies(fingerprint, before=int(store.clock()) - age)
