"""Runs a collector, or aggregators alone, as a service: until SIGTERM, reloading on SIGHUP."""

import gc
import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from hushtally_collector import health_and_reflection
from hushtally_collector.affinity import ADJUST_EVERY, Affinity
from hushtally_collector.background import BackgroundTasks
from hushtally_collector.collector import Collector
from hushtally_collector.listener import free_address
from hushtally_collector.monitoring import RefusalLog, metrics_port
from hushtally_collector.options import Options, check_retention
from hushtally_collector.signals import Signals
from hushtally_core.address import Address
from hushtally_core.errors import HushtallyError, InputError
from hushtally_core.logs import event
from hushtally_core.registry import Registry, load_registry
from hushtally_store.interface import Store, StoreError
from hushtally_store.locations import SCHEMES, open_store

LOG_REFUSALS_EVERY = 10.0


@dataclass(frozen=True)
class ServeConfig:
    """All that one collector process needs."""

    registry_file: Path
    registry: Registry
    store: str = field(repr=False)  # may hold a password
    options: Options
    wait_replicas: int = 0
    metrics_port: int | None = None
    affinity: bool = True
    worker: int | None = None  # its number, if it shares the port with others


def serve(config: ServeConfig, signals: Signals, ready: Callable[[str], None]) -> None:
    """`ready` is given the address once calls are being taken."""
    # All that can be wrong is found before a store is made.
    config.options.read_app_keys()
    config.options.read_certificate()
    if config.worker is None:
        free_address(config.options.address)
    if config.metrics_port:
        free_address(Address("127.0.0.1", config.metrics_port), "--metrics-port")
    with ExitStack() as stack:
        store = stack.enter_context(
            open_store(config.store, create=True, wait_replicas=config.wait_replicas)
        )
        if not config.worker:
            _warn_of_weaknesses(store)
        collector = Collector(
            config.registry, store, config.options, share_port=config.worker is not None
        )
        collector._server.add_generic_rpc_handlers(
            health_and_reflection.handlers(collector._handler.timeouts, lambda: collector.healthy)
        )
        refusals, tasks = RefusalLog(collector), BackgroundTasks()
        if config.metrics_port is not None:
            stack.enter_context(
                metrics_port(config.metrics_port, store, collector, lambda: collector.healthy)
            )
        # Calls in flight hold thousands of objects, which would set off a collection constantly.
        gc.freeze()
        gc.set_threshold(5000)
        with collector:
            tasks.every(LOG_REFUSALS_EVERY, "logging", refusals.update)
            if config.affinity:
                tasks.every(ADJUST_EVERY, "placing threads", Affinity().adjust)
            stack.callback(tasks.stop)
            event(logging.INFO, "serving", address=collector.address, store=store.name)
            ready(collector.address)
            for reload in signals.until_stopped():
                if reload:
                    _reload(collector, config.registry_file)
            event(logging.INFO, "draining")
        refusals.update()
        if config.options.aggregate:
            with suppress(StoreError):  # what is left waits safely for the next aggregator
                store.aggregate()
    event(logging.INFO, "stopped")


def aggregate(
    location: str, signals: Signals, *, retention: int | None = None, port: int | None = None
) -> None:
    check_retention(retention)
    if not location.startswith(SCHEMES):
        raise InputError(
            "Only Redis needs aggregators: the embedded store counts as it writes."
            " Give --store a Redis URL."
        )
    with ExitStack() as stack:
        store, tasks = stack.enter_context(open_store(location, create=True)), BackgroundTasks()
        _warn_of_weaknesses(store)
        if port is not None:
            stack.enter_context(metrics_port(port, store, None, lambda: not tasks.failing))
        tasks.look_after(store, aggregate=True, retention=retention)
        stack.callback(tasks.stop)
        event(logging.INFO, "aggregating", store=store.name)
        for _ in signals.until_stopped():
            pass
    event(logging.INFO, "stopped")


def _warn_of_weaknesses(store: Store) -> None:
    for weakness in store.weaknesses():
        event(logging.WARNING, "store settings", detail=weakness)


def _reload(collector: Collector, registry_file: Path) -> None:
    try:
        registry = load_registry(registry_file)
        collector.reload(registry)
    except StoreError as error:
        event(logging.WARNING, "reloaded; new metrics wait for the store", cause=str(error))
    except HushtallyError as error:
        event(logging.ERROR, "reload failed, so nothing changed", cause=str(error))
    else:
        event(
            logging.INFO,
            "reloaded",
            metrics=len(registry),
            app_keys=len(collector._handler.app_keys),
        )
