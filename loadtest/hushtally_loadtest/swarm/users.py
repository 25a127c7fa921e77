"""Simulated users in one process: when each arrives, and the call that it makes."""

import os
import random
import time
from collections.abc import Callable, Iterator
from itertools import chain

import grpc

from hushtally import policy
from hushtally.device.spending import choose
from hushtally.upload.backoff import backoff
from hushtally.upload.transport import Batch, CallError, Fate, Transport
from hushtally_core.endpoint import Endpoint
from hushtally_core.metric import SECRET_BYTES, Metric
from hushtally_core.periods import period_start
from hushtally_core.protocol import ID_BYTES
from hushtally_loadtest import population
from hushtally_loadtest.fleet import message_bytes
from hushtally_loadtest.swarm.totals import Totals

PATIENCE = 15.0  # for which a user retries; then the whole run ends
# Well under the age at which a collector sheds a connection, which can fail a call just starting.
KEEP_OPEN = 120.0

# Told of each call: its milliseconds, its bytes, and why it failed if it did.
Observer = Callable[[float, int, str | None], None]


class KeptOpen(Transport):
    """Makes many calls on one connection, which no real device could share."""

    _opened_at = 0.0

    def _open(self) -> grpc.Channel:
        if self._channel is not None:
            if time.monotonic() < self._opened_at + KEEP_OPEN:
                return self._channel
            self._channel.close()
        self._opened_at = time.monotonic()
        return super()._open()

    def _close(self) -> None:
        if not self.calling:
            super()._close()


def arrivals(users: int, rate: float, seed: int | None) -> Iterator[tuple[float, list[str]]]:
    """Each user's events, and the seconds from the start at which it is due. Rate 0 is at once."""
    gaps, due = random.Random(seed), 0.0
    for events in chain.from_iterable(population.users(users, seed)):
        due += gaps.expovariate(rate) if rate else 0
        yield due, events


class SimulatedUsers:
    """Shared by the greenlets of one process. Each takes the next user when it is free."""

    def __init__(
        self,
        metric: Metric,
        endpoint: Endpoint,
        *,
        users: int,
        rate: float,
        seed: int | None,
        new_connections: bool,
        observer: Observer,
    ) -> None:
        self._metric, self._endpoint, self._observer = metric, endpoint, observer
        self._arrivals, self._paced = arrivals(users, rate, seed), rate > 0
        self._kind = Transport if new_connections else KeptOpen
        self._sizes = [message_bytes(metric, count) for count in range(40)]
        self._began: float | None = None
        self.totals = Totals()  # since it was last replaced
        self.under_way, self.exhausted, self.abandoned = 0, False, False

    @property
    def finished(self) -> bool:
        return (self.exhausted or self.abandoned) and not self.under_way

    def transport(self) -> Transport:
        return self._kind(self._endpoint)

    def next(self, transport: Transport) -> bool:
        """Play one user. False if there is none left."""
        if self.abandoned or (user := next(self._arrivals, None)) is None:
            self.exhausted = True
            return False
        self._began = self._began or time.monotonic()
        due, events = self._began + user[0], user[1]
        self.under_way += 1
        try:
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            if events:  # a device with nothing to say makes no call
                self._report(transport, events, due if self._paced else None)
            self.totals.users += 1
        finally:
            self.under_way -= 1
        return True

    def _report(self, transport: Transport, events: list[str], due: float | None) -> None:
        metric = self._metric
        chosen = choose(metric, events, metric.max_reports)
        inputs = list(map(metric._randomiser.clean, chosen))
        reports = metric._randomise(inputs, [os.urandom(SECRET_BYTES)] * len(inputs))
        start = period_start(metric.period, time.time())
        batch = Batch(os.urandom(ID_BYTES), metric.fingerprint, start, {}, reports)
        size = self._sizes[min(len(inputs), len(self._sizes) - 1)]

        waits, deadline = backoff(*policy.FLUSH_BACKOFF), time.monotonic() + PATIENCE
        due = due or time.monotonic()
        while (wait := self._call(transport, batch, size, due)) is not None:
            wait += next(waits)
            if self.abandoned or time.monotonic() + wait > deadline:
                self.totals.unconfirmed += len(inputs)
                self.abandoned = True
                return
            time.sleep(wait)
        self.totals.reports += len(inputs)
        self.totals.truth.update(chosen)

    def _call(self, transport: Transport, batch: Batch, size: int, due: float) -> float | None:
        """None once acknowledged, or else the least wait before another try."""
        began, failure, wait = time.monotonic(), None, None
        try:
            (answer,) = transport.submit([batch], transport.ticket)
            if answer.fate is not Fate.ACCEPTED:
                failure, wait = answer.detail or "Refused", float("inf")
        except CallError as error:
            failure, wait = error.status, error.retry_after
        ended, totals = time.monotonic(), self.totals
        # From when the user was due, so that a slow collector cannot hide the queue it causes.
        milliseconds = (ended - due) * 1000
        totals.calls += 1
        totals.seconds_in_calls += ended - began
        if failure:
            totals.failures[failure] += 1
        else:
            totals.message_bytes += size
            totals.note_latency(milliseconds)
        self._observer(milliseconds, size, failure)
        return wait
