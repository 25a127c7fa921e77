"""The thread that turns pending events into reports in the outbox."""

import time
from collections import Counter
from collections.abc import Callable

from hushtally import policy, threads
from hushtally.consent import Consent
from hushtally.device import outbox, spending
from hushtally.device.folder import Folder, State, StateError
from hushtally.pending import Events, Pending, in_commits
from hushtally.stats import StatsKeeper
from hushtally.upload.uploader import Uploader
from hushtally_core.registry import NAME, Registry


class Saver:
    def __init__(
        self,
        registry: Registry,
        labels: str,
        folder: Folder,
        pending: Pending,
        consent: Consent,
        keeper: StatsKeeper,
        uploader: Uploader,
        wakeup: threads.Wakeup,
    ) -> None:
        self._registry, self._labels, self._folder = registry, labels, folder
        self._pending, self._consent, self._keeper = pending, consent, keeper
        self._uploader, self._wakeup = uploader, wakeup
        self._samplers = spending.Samplers()
        self._logged_names: set[str] = set()
        self._begun = self._done = 0  # counts of rounds of saving; `_done` is -1 after the last
        self._hurried = self._last = False

    def hurry(self) -> Callable[[], bool]:
        """Asks for a save now. Returns a test of whether all events recorded so far are saved."""
        needed, self._hurried = self._begun + 1, True
        self._wakeup.send()
        return lambda: self._done >= needed or self._done < 0

    def finish(self) -> None:
        self._last = True
        self._wakeup.send()

    def find_backlog(self) -> None:
        try:
            found = self._folder.transact(lambda state: outbox.counts(state.db))
        except Exception as error:
            self._warn_of(error)
            return
        self._keeper.count(found=sum(found.values()))
        self._keeper.watch(found)
        if found:
            self._uploader.notify(backlog=True)

    def run(self) -> None:
        while True:
            last, self._hurried = self._last, False
            self._begun += 1
            saved = self._save_pending()
            if last or not saved:
                self._samplers.forget()
            self._done = -1 if last else self._begun
            if last:
                return
            resume = time.monotonic() + policy.COMMIT_GAP
            if not saved:
                self._wakeup.wait(None)
            while saved and not (self._hurried or self._last) and time.monotonic() < resume:
                self._wakeup.wait(resume - time.monotonic())

    def _save_pending(self) -> bool:
        for name in self._pending.unknown_names.copy() - self._logged_names:
            self._logged_names.add(name)
            self._keeper.warn_once(_unknown_metric(self._registry, name))
        groups = self._pending.take()
        for commit in in_commits(groups):
            self._save(commit)
        return bool(groups)

    def _save(self, commit: list[Events]) -> None:
        total, watched = sum(len(events.inputs) for events in commit), self._keeper.watched()

        def save(state: State) -> tuple[Counter[bytes], int, dict[bytes, bool]]:
            placed: Counter[bytes] = Counter()
            dropped = 0
            for events in commit:
                if self._may_queue(state, events):
                    what = events.metric, events.start, self._labels, events.inputs
                    placed.update(spending.queue(state, self._samplers, *what))
                else:
                    dropped += len(events.inputs)
            trimmed = outbox.trim(state.db, self._folder.clock())
            return placed, dropped, outbox.fates(state.db, [*watched, *placed]) if trimmed else {}

        try:
            placed, dropped, fates = self._folder.transact(save)
        except Exception as error:
            self._warn_of(error)
            placed, dropped, fates = Counter(), total, {}
        self._keeper.watch(placed)
        self._keeper.settle(fates)
        self._keeper.count(over_budget=total - dropped - placed.total(), dropped=dropped)
        self._pending.release(total)
        if placed:
            self._uploader.notify()

    def _may_queue(self, state: State, events: Events) -> bool:
        if events.metric.lifetime_epsilon and state.secret is None:
            self._keeper.warn_once(
                "This device's secret is lost, so its RAPPOR events are dropped."
                " Deleting the state folder starts it again as a new device."
            )
            return False
        return self._consent.covers(state, events)

    def _warn_of(self, error: Exception) -> None:
        # Only the type of an unforeseen error is logged: its text might quote a true value.
        unforeseen = f"Saving failed ({type(error).__name__}), so events are dropped."
        self._keeper.warn_once(str(error) if isinstance(error, StateError) else unforeseen)


def _unknown_metric(registry: Registry, name: str) -> str:
    """The warning. It omits the name if that may be a true value, passed in the wrong place."""
    listed = any(name in metric.categories for metric in registry.values())
    if NAME.fullmatch(name) and not listed:
        return f"The registry has no metric {name!r}. Its events are dropped."
    return "The first argument of record is not a metric's name. Those events are dropped."
