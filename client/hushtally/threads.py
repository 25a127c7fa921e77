"""Real operating-system threads and locks, even after gevent has patched Python's.

SQLite and gRPC block in C. On a greenlet they would stall the whole host.
"""

import _thread
import signal
import sys
import time
from _queue import Empty, SimpleQueue
from collections.abc import Callable
from contextlib import suppress

from hushtally import policy

# Re-entrant, so that a signal handler may call into the SDK.
Lock = _thread.RLock


def start(work: Callable[[], None]) -> None:
    """Run `work` on a thread that the interpreter does not wait for at exit."""

    def run() -> None:
        if sys.platform != "win32":  # leave the host's signals to the host's threads
            faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)
        work()

    monkey = sys.modules.get("gevent.monkey")
    spawn = monkey.get_original("_thread", "start_new_thread") if monkey else None
    (spawn or _thread.start_new_thread)(run, ())


class Wakeup:
    """Wakes one thread. `send` never blocks, and is safe in a signal handler or a finaliser."""

    def __init__(self) -> None:
        self._signals: SimpleQueue[None] = SimpleQueue()

    def send(self) -> None:
        if self._signals.empty():
            self._signals.put(None)

    def wait(self, seconds: float | None) -> None:
        with suppress(Empty):
            self._signals.get(timeout=None if seconds is None else max(seconds, 0))


def wait_until(done: Callable[[], bool], deadline: float) -> bool:
    """Wait on the host's thread or greenlet until `done()`, or until a monotonic deadline."""
    while not done():
        left = deadline - time.monotonic()
        if not left > 0:
            return False
        time.sleep(min(left, policy.POLL))
    return True
