"""A client's work in one process: a thread that saves events, and a thread that sends reports.

They are separate so that a network that hangs cannot keep events from the disk.
"""

import time
from dataclasses import dataclass
from pathlib import Path

from hushtally import fork_and_exit, policy, threads
from hushtally.consent import Consent
from hushtally.device.folder import Folder
from hushtally.pending import Pending
from hushtally.saver import Saver
from hushtally.stats import StatsKeeper
from hushtally.upload.delivery import Delivery
from hushtally.upload.transport import Transport
from hushtally.upload.uploader import Uploader
from hushtally_core.clock import Clock
from hushtally_core.endpoint import Endpoint
from hushtally_core.registry import Registry


@dataclass(frozen=True)
class Setup:
    registry: Registry
    endpoint: Endpoint
    folder: Path | None
    labels: str  # as JSON
    close_timeout: float
    clock: Clock


class Worker:
    def __init__(self, setup: Setup, parent: "Worker | None") -> None:
        """`parent` is the worker that this process inherited, if it was forked."""
        self.close_timeout = setup.close_timeout
        self.keeper = keeper = StatsKeeper()
        self._wakeup, self._transport = threads.Wakeup(), Transport(setup.endpoint)
        self.pending = Pending(keeper, self._wakeup, setup.clock)
        folder = Folder(setup.folder, setup.registry.app, keeper.warn_once, setup.clock)
        self.consent = Consent(folder, self.pending, self._transport, keeper)
        self.consent.unsaved_opt_out = bool(parent and parent.consent.unsaved_opt_out)
        self._uploader = Uploader(Delivery(folder, self._transport, keeper, self._halted), keeper)
        self._saver = Saver(
            setup.registry,
            setup.labels,
            folder,
            self.pending,
            self.consent,
            keeper,
            self._uploader,
            self._wakeup,
        )
        # A forked child does not count the queue that it finds, since its parent's stats do.
        self._opened = parent is not None
        self._abandoned = self._uploader_done = self.finished = False

    def start(self, *, off: bool) -> None:
        """With `off`, drop every event, and touch neither the network nor a new file."""
        if not off:
            fork_and_exit.adopt(self)
            fork_and_exit.current().callers.add(self._transport)
            try:
                threads.start(self._send_until_finished)
                threads.start(self._save_until_finished)
            except RuntimeError as error:
                self.keeper.warn_once(f"No thread could start ({error}). Events are dropped.")
            else:
                threads.wait_until(lambda: self._opened, time.monotonic() + policy.OPEN_WAIT)
                return
        self.pending.accepting = False
        self._abandoned = self.finished = True
        self._uploader.finish()

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        if self.finished or self.consent.unsaved_opt_out:
            return self.keeper.stats().queued == 0
        return threads.wait_until(self._saver.hurry(), deadline) and self._uploader.flush(deadline)

    def finish(self) -> None:
        self.pending.accepting = False
        self._saver.finish()

    def abandon(self) -> None:
        self._abandoned = True
        self._wakeup.send()

    def _halted(self) -> bool:
        return self._abandoned or self.consent.unsaved_opt_out

    def _send_until_finished(self) -> None:
        try:
            self._uploader.run()
        finally:
            fork_and_exit.current().callers.discard(self._transport)
            self._uploader_done = True
            self._wakeup.send()

    def _save_until_finished(self) -> None:
        if not self._opened:
            self._saver.find_backlog()
            self._opened = True
        self._saver.run()
        self._uploader.finish()
        while not self._uploader_done:
            if self._abandoned:  # cancelled on this thread, since closing a channel may block
                self._transport.cancel()
            self._wakeup.wait(policy.LOCK_TRY)
        self.finished = True
        fork_and_exit.current().running.discard(self)
