"""A client's work in one process: a thread that saves events, and a thread that sends reports.

They are separate so that a network that hangs cannot keep events from the disk.
"""

import os
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from hushtally import policy, process, threads
from hushtally.accounts import Accounts, Stats
from hushtally.device import outbox, spending
from hushtally.device.folder import Folder, State, StateError
from hushtally.metric import Metric
from hushtally.pending import Events, Pending, in_commits
from hushtally.registry import NAME, Registry
from hushtally.upload.delivery import Delivery
from hushtally.upload.endpoint import Endpoint
from hushtally.upload.transport import Transport
from hushtally.upload.uploader import Uploader


@dataclass(frozen=True)
class Setup:
    registry: Registry
    endpoint: Endpoint
    folder: Path | None
    labels: str  # as JSON
    close_timeout: float


def do_not_track() -> bool:
    return os.environ.get("DO_NOT_TRACK", "").strip().lower() not in ("", "0", "false", "no", "off")


class Worker:
    def __init__(self, setup: Setup, *, forked: bool) -> None:
        self._setup, self.close_timeout = setup, setup.close_timeout
        self._accounts, self._bell = Accounts(), threads.Bell()
        self._pending = Pending(self._accounts, self._bell)
        self._folder = Folder(setup.folder, setup.registry.app, self._accounts.warn_once)
        self._transport = Transport(setup.endpoint)
        delivery = Delivery(self._folder, self._transport, self._accounts, self._halted)
        self._uploader = Uploader(delivery, self._accounts)
        self._unknown_names: set[str] = set()
        self._logged_names: set[str] = set()
        # A forked child leaves the queue that it finds to its parent's accounts.
        self._opened = forked
        self._hurried = self._finishing = self._abandoned = self._uploader_done = False
        self.finished = False
        self.refusing = False  # an opt-out that the folder could not keep
        self._consent = 0  # counts opt-outs and opt-ins

    def start(self, *, off: bool) -> None:
        """With `off`, drop every event, and touch neither the network nor a new file."""
        if not off:
            process.adopt(self)
            process.current().callers.add(self._transport)
            try:
                threads.start(self._send_until_finished)
                threads.start(self._save_until_finished)
                return
            except RuntimeError as error:
                self._accounts.warn_once(f"No thread could start ({error}). Events are dropped.")
        self._pending.accepting = False
        self._abandoned = self._opened = self.finished = True
        self._uploader.finish()

    # On the host's threads

    def record(self, metric: Metric, value: object) -> None:
        self._pending.add(metric, value)

    def record_unknown(self, name: str) -> None:
        with self._accounts.lock:
            self._accounts.recorded += 1
            self._accounts.dropped += 1
            if name not in self._unknown_names and len(self._unknown_names) < policy.WARNINGS // 2:
                self._unknown_names.add(name)
                self._bell.ring()  # logged from there, because a log handler may block

    def stats(self) -> Stats:
        threads.wait_until(lambda: self._opened, time.monotonic() + policy.CLOSE_RESERVE)
        return self._accounts.stats()

    def flush(self, timeout: float) -> bool:
        deadline, added = time.monotonic() + timeout, self._pending.added
        if self.finished or self.refusing:
            return self._accounts.stats().queued == 0
        self._hurried = True
        self._bell.ring()
        saved = threads.wait_until(
            lambda: self._opened and self._pending.cleared >= added, deadline
        )
        return saved and self._uploader.flush(deadline)

    def opted_out(self) -> bool:
        return self.refusing or self._folder.has("optout")

    def opt_out(self) -> bool:
        self.refusing = True
        try:
            self._folder.touch("optout")
            self.refusing = False
        except (OSError, StateError) as error:
            self._accounts.warn_once(f"The opt-out holds for this run only ({error}).")
        self._transport.cancel()
        return self.erase() and not self.refusing

    def opt_in(self) -> bool:
        if not self.opted_out():
            return True
        if not self.erase():  # what was recorded while opted out must not be sent now
            return False
        try:
            if self._folder.has("optout"):
                self._folder.file("optout").unlink(missing_ok=True)
        except OSError as error:
            self._accounts.warn_once(f"The opt-out could not be lifted ({error}).")
            return False
        self.refusing = False
        return True

    def erase(self) -> bool:
        with self._accounts.lock:
            self._consent += 1
            self._pending.discard()
        watched = self._accounts.watched()

        def erase(state: State) -> dict[bytes, bool]:
            outbox.erase(state.db)
            return outbox.fates(state.db, watched)

        try:
            if self._folder.has("db"):
                self._accounts.settle(self._folder.transact(erase, wait=self.close_timeout))
        except StateError as error:
            self._accounts.warn_once(str(error))
            return False
        return True

    def finish(self) -> None:
        self._pending.accepting = False
        self._finishing = True
        self._bell.ring()

    def abandon(self) -> None:
        self._abandoned = True
        self._bell.ring()

    # On our own threads

    def _halted(self) -> bool:
        return self._abandoned or self.refusing

    def _send_until_finished(self) -> None:
        try:
            self._uploader.run()
        finally:
            process.current().callers.discard(self._transport)
            self._uploader_done = True
            self._bell.ring()

    def _save_until_finished(self) -> None:
        if not self._opened:
            self._find_backlog()
        while True:
            finishing, self._hurried = self._finishing, False
            saved = self._save_pending()
            if finishing:
                break
            if not saved:
                self._bell.wait(None)
                continue
            resume = time.monotonic() + policy.COMMIT_GAP
            while not (self._hurried or self._finishing) and time.monotonic() < resume:
                self._bell.wait(resume - time.monotonic())
        self._uploader.finish()
        while not self._uploader_done:
            if self._abandoned:  # from here, since closing a channel may block
                self._transport.cancel()
            self._bell.wait(policy.LOCK_TRY)
        self.finished = True
        process.current().running.discard(self)

    def _find_backlog(self) -> None:
        try:
            found = self._folder.transact(lambda state: outbox.counts(state.db))
            with self._accounts.lock:
                self._accounts.recorded += sum(found.values())
                self._accounts.watch(found)
            if found:
                self._uploader.notify(backlog=True)
        except Exception as error:
            self._warn_of(error)
        self._opened = True

    def _save_pending(self) -> bool:
        with self._accounts.lock:
            consent, groups = self._consent, self._pending.take()
            names = self._unknown_names - self._logged_names
        for name in names:
            self._logged_names.add(name)
            self._accounts.warn_once(_unknown_metric(self._setup.registry, name))
        for commit in in_commits(groups):
            self._save(commit, consent)
        return bool(groups)

    def _save(self, commit: list[Events], consent: int) -> None:
        total, watched = sum(len(events.inputs) for events in commit), self._accounts.watched()

        def save(state: State) -> tuple[Counter[bytes], int, dict[bytes, bool]]:
            placed: Counter[bytes] = Counter()
            if state.opted_out or self.refusing or consent != self._consent:
                return placed, total, {}
            dropped = 0
            for events in commit:
                metric, labels = events.metric, self._setup.labels
                if metric.lifetime_epsilon and state.secret is None:
                    dropped += len(events.inputs)
                    self._accounts.warn_once(
                        "This device's secret is lost, so its RAPPOR events are dropped."
                        " Deleting the state folder starts it again as a new device."
                    )
                else:
                    placed.update(
                        spending.queue(state, metric, events.start, labels, events.inputs)
                    )
            trimmed = outbox.trim(state.db, time.time())
            return placed, dropped, outbox.fates(state.db, [*watched, *placed]) if trimmed else {}

        try:
            placed, dropped, fates = self._folder.transact(save)
        except Exception as error:
            self._warn_of(error)
            placed, dropped, fates = Counter(), total, {}
        self._accounts.watch(placed)
        self._accounts.settle(fates)
        self._pending.clear(total, over_budget=total - dropped - placed.total(), dropped=dropped)
        if placed:
            self._uploader.notify()

    def _warn_of(self, error: Exception) -> None:
        # Only the type of an unforeseen error is logged: its text might quote a true value.
        known = isinstance(error, StateError)
        cause = str(error) if known else f"Saving failed ({type(error).__name__})."
        self._accounts.warn_once(f"{cause} Events are dropped meanwhile.")


def _unknown_metric(registry: Registry, name: str) -> str:
    """The name is withheld if it may be a true value, passed in the wrong place."""
    if NAME.fullmatch(name) and not any(name in each.categories for each in registry.values()):
        return f"The registry has no metric {name!r}. Its events are dropped."
    return "record was not given a metric's name first. Those events are dropped."
