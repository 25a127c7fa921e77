"""Turns signals into requests that a service's main thread takes one at a time."""

import multiprocessing
import signal
from collections.abc import Iterator
from queue import Empty, SimpleQueue

_TICK = 0.25


class Signals:
    """Make it first thing, so that an early SIGHUP or SIGTERM is kept and does not kill."""

    def __init__(self) -> None:
        self._received: SimpleQueue[int] = SimpleQueue()
        for name in ("SIGTERM", "SIGINT", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), lambda number, _: self._received.put(number))

    def until_stopped(self) -> Iterator[bool]:
        """Yields several times a second: True if a reload was asked for.

        Ends on SIGTERM or SIGINT, and in a worker whose supervisor has died.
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
