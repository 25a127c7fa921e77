"""Queues signals, so that a daemon's main thread can handle them one at a time."""

import multiprocessing
import signal
from collections.abc import Iterator
from queue import Empty, SimpleQueue

_TICK = 0.25


class Signals:
    """Create this early: from then on, SIGHUP and SIGTERM are queued instead of being fatal."""

    def __init__(self) -> None:
        self._received: SimpleQueue[int] = SimpleQueue()
        for name in ("SIGTERM", "SIGINT", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), lambda number, _: self._received.put(number))

    def until_stopped(self) -> Iterator[bool]:
        """Yields several times a second: True if a reload was asked for.

        Ends on SIGTERM or SIGINT. In a worker, it also ends if the supervisor dies.
        """
        supervisor = multiprocessing.parent_process()
        while supervisor is None or supervisor.is_alive():
            try:
                number = self._received.get(timeout=_TICK)
            except Empty:
                yield False
                continue
            if number in (signal.SIGTERM, signal.SIGINT):
                return
            yield True
