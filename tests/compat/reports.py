"""Fills a store with reports of every mechanism, by calling a collector over the wire."""

import os
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import grpc

from hushtally import load_registry
from hushtally_collector import Collector, Options, open_store
from hushtally_proto.v1 import collector_pb2 as wire
from tests.compat.inputs import REGISTRY

DAY = 86_400
TODAY = int(time.time()) // DAY * DAY
# Two days that have ended and are still accepted, so that `diff` has something to compare.
PERIODS = (TODAY - 2 * DAY, TODAY - DAY)
BEFORE, AFTER = (datetime.fromtimestamp(start, UTC).date().isoformat() for start in PERIODS)


def true_values(metric, count):
    """Three quarters are "search" and the rest "café". For numbers, the mean is 35."""
    common, rare = (20, 80) if metric.range else ("search", "café")
    return [common, common, common, rare] * (count // 4)


def new_request(period_start):
    """A serialised SubmitRequest, with 400 reports of each metric."""
    batches = [
        wire.Batch(
            id=os.urandom(16),
            fingerprint=metric.fingerprint,
            period_start=period_start,
            labels={"platform": "mac"},
            reports=b"".join(map(metric.perturb, true_values(metric, 400))),
        )
        for metric in load_registry(REGISTRY).values()
    ]
    return wire.SubmitRequest(batches=batches).SerializeToString()


def submit(address, request):
    """Send a serialised request, all of whose batches must be accepted."""
    with grpc.insecure_channel(address) as channel:
        answer = channel.unary_unary("/hushtally.v1.Collector/Submit")(request, timeout=60)
    verdicts = wire.SubmitResponse.FromString(answer).verdicts
    assert {verdict.outcome for verdict in verdicts} == {wire.ACCEPTED}, verdicts


@contextmanager
def collector_on(location, **options):
    """Run a collector in this process, and give its address."""
    options = Options(listen="127.0.0.1:0", **options)
    with (
        open_store(location, create=True) as store,
        Collector(load_registry(REGISTRY), store, options) as collector,
    ):
        yield collector.address


def fill(address):
    for period_start in PERIODS:
        submit(address, new_request(period_start))
