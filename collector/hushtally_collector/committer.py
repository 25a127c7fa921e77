"""Group commit: calls that arrive during one write to the store share the next.

There is no added delay. A lone call is written at once, and groups grow with the load.
"""

import logging
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from hushtally_collector.logs import event
from hushtally_collector.stores.interface import CheckedBatch, PartlyStoredError, Store, StoreError

# Past either, calls are turned away at once, so a slow store cannot make memory grow.
MAX_WAITING_CALLS = 96
MAX_WAITING_BYTES = 16 * 2**20
STORE_WAIT = 10.0

_QUIET = 5.0  # without a failure, before the log says so; one bad shard must not make it flap
_BATCH_OVERHEAD = 512  # about what Python holds for a batch, besides its reports


class BusyError(Exception):
    pass


@dataclass
class _Group:
    batches: list[CheckedBatch] = field(default_factory=list)
    calls: int = 0
    size: int = 0
    failed: Collection[bytes] = ()  # ids
    done: threading.Event = field(default_factory=threading.Event)


class Committer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed = threading.Condition()
        self._next = _Group()
        self._writing = _Group()
        self._stopping = False
        self._failed_at: float | None = None
        self.commits = 0

    @property
    def waiting_calls(self) -> int:
        return self._next.calls + self._writing.calls

    def commit(self, batches: Sequence[CheckedBatch]) -> bool:
        """True once the batches are durable. On False they may or may not be."""
        size = sum(len(batch.reports) + _BATCH_OVERHEAD for batch in batches)
        with self._changed:
            group = self._next
            held = group.size + self._writing.size + size
            if self.waiting_calls >= MAX_WAITING_CALLS or held > MAX_WAITING_BYTES:
                raise BusyError
            group.batches += batches
            group.calls += 1
            group.size += size
            self._changed.notify()
        return group.done.wait(STORE_WAIT) and not any(b.id in group.failed for b in batches)

    def run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._next.calls or self._stopping)
                if not self._next.calls:
                    return
                group = self._writing = self._next
                self._next = _Group()
            group.failed = self._write(group.batches)
            self._writing, group.batches = _Group(), []
            group.done.set()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()

    def _write(self, batches: Sequence[CheckedBatch]) -> Collection[bytes]:
        """Returns the ids that may not be stored."""
        try:
            self._store.append(batches)
        except Exception as error:  # whatever it is, later calls still need this thread
            cause = str(error) if isinstance(error, StoreError) else repr(error)[:200]
            if self._failed_at is None:
                event(logging.ERROR, "writes are failing", cause=cause)
            self._failed_at = time.monotonic()
            return error.ids if isinstance(error, PartlyStoredError) else {b.id for b in batches}
        if self._failed_at is not None and time.monotonic() > self._failed_at + _QUIET:
            event(logging.INFO, "writes work again")
            self._failed_at = None
        self.commits += 1
        return ()
