"""Group commit: calls that arrive during one write to the store share the next.

There is no added delay. A lone call is written at once, and groups grow with the load.
"""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from hushtally_collector.logs import event
from hushtally_collector.stores.interface import CheckedBatch, Store, StoreError

# Past either, calls are turned away at once, so a slow store cannot make memory grow.
MAX_WAITING_CALLS = 96
MAX_WAITING_BYTES = 16 * 2**20
STORE_WAIT = 10.0

_BATCH_OVERHEAD = 512  # about what Python holds for a batch, besides its reports


class BusyError(Exception):
    pass


@dataclass
class _Group:
    batches: list[CheckedBatch] = field(default_factory=list)
    calls: int = 0
    size: int = 0
    stored: bool = False
    done: threading.Event = field(default_factory=threading.Event)


class Committer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed = threading.Condition()
        self._next = _Group()
        self._writing = _Group()
        self._stopping = False
        self.failure: str | None = None  # of the last write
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
        return group.done.wait(STORE_WAIT) and group.stored

    def run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._next.calls or self._stopping)
                if not self._next.calls:
                    return
                group = self._writing = self._next
                self._next = _Group()
            group.stored = self._write(group.batches)
            self._writing, group.batches = _Group(), []
            group.done.set()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()

    def _write(self, batches: Sequence[CheckedBatch]) -> bool:
        try:
            self._store.append(batches)
        except Exception as error:  # whatever it is, later calls still need this thread
            cause = str(error) if isinstance(error, StoreError) else repr(error)[:200]
            if self.failure is None:
                event(logging.ERROR, "writes are failing", cause=cause)
            self.failure = cause
            return False
        if self.failure is not None:
            event(logging.INFO, "writes work again")
        self.failure = None
        self.commits += 1
        return True
