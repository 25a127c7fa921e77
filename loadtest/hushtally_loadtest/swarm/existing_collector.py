"""A collector that is already running: making sure that it takes our reports, into our store."""

import os
import time

from hushtally.upload.transport import Batch, CallError, Fate, Transport
from hushtally_collector.collector import REFRESH_EVERY
from hushtally_core.endpoint import Endpoint
from hushtally_core.errors import HushtallyError, InputError
from hushtally_core.metric import Metric
from hushtally_core.periods import period_start
from hushtally_core.protocol import ID_BYTES
from hushtally_loadtest.fleet import advice
from hushtally_loadtest.population import registry
from hushtally_store import definitions
from hushtally_store.interface import Store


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
