"""A collector that is already running: making sure that it takes our reports, into our store."""

import os
import time

from hushtally.errors import HushtallyError, InputError
from hushtally.metric import Metric
from hushtally.periods import period_start
from hushtally.upload.endpoint import Endpoint
from hushtally.upload.transport import Batch, CallError, Fate, Transport
from hushtally_collector import definitions
from hushtally_collector.collector import REFRESH_EVERY
from hushtally_collector.stores.interface import Store
from hushtally_loadtest.fleet import advice
from hushtally_loadtest.population import registry
from hushtally_proto import ID_BYTES


def introduce(endpoint: Endpoint, store: Store, metric: Metric) -> None:
    """Collectors learn of metrics from their store, so one that learns of ours shares `store`."""
    if _knows(endpoint, metric):
        shared = metric.fingerprint in store.documents()
    else:
        definitions.declare(store, definitions.of_registry(registry()))
        deadline = time.monotonic() + 8 * REFRESH_EVERY
        while not (shared := _knows(endpoint, metric)) and time.monotonic() < deadline:
            time.sleep(REFRESH_EVERY / 4)
    if not shared:
        raise InputError(
            f"The collector at {endpoint.address} does not use the store {store.name}."
            " Give --store the one that it serves."
        )


def _knows(endpoint: Endpoint, metric: Metric) -> bool:
    """Offers an empty batch, which a collector that knows the metric refuses for good."""
    start = period_start(metric.period, time.time())
    try:
        (answer,) = Transport(endpoint).submit(
            [Batch(os.urandom(ID_BYTES), metric.fingerprint, start, {}, b"")], 0
        )
    except CallError as error:
        kind = InputError if error.status == "UNAUTHENTICATED" else HushtallyError
        raise kind(
            f"The collector at {endpoint.address} did not take a call ({error})."
            f" {advice(endpoint, error)}"
        ) from None
    return answer.fate is not Fate.NOT_YET
