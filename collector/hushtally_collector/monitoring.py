"""What operators watch: a log of refusals, and Prometheus metrics on loopback."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector as Source

from hushtally_collector.collector import Collector
from hushtally_collector.listener import free_address
from hushtally_core.address import Address
from hushtally_core.logs import event
from hushtally_proto.v1 import collector_pb2 as wire
from hushtally_store.interface import Store, StoreError

_STATUSES = ("OK", "INVALID_ARGUMENT", "UNAUTHENTICATED", "RESOURCE_EXHAUSTED", "UNAVAILABLE")
_OUTCOMES = wire.Outcome.keys()[1:]


class RefusalLog:
    """One line for all the refusals since the last, so that senders cannot flood the log."""

    def __init__(self, collector: Collector) -> None:
        self._handler = collector._handler
        self._logged = self._handler.counts()

    def update(self) -> None:
        counts = self._handler.counts()
        fresh, self._logged = counts - self._logged, counts
        refused = {why.lower(): n for (_, why), n in fresh.items() if why not in ("OK", "ACCEPTED")}
        if refused:
            event(logging.WARNING, "refused", **refused)


class _Figures(Source):
    def __init__(self, store: Store, collector: Collector | None) -> None:
        self._store, self._collector = store, collector

    def collect(self) -> Iterator[Metric]:
        backlog = None
        with suppress(StoreError):
            backlog = self._store.backlog()
        yield GaugeMetricFamily(
            "hushtally_store_up", "1 if the store answers.", backlog is not None
        )
        if backlog is not None:
            yield GaugeMetricFamily(
                "hushtally_backlog_entries", "Acknowledged and not counted yet.", backlog.entries
            )
            yield CounterMetricFamily(
                "hushtally_set_aside_entries", "Found corrupt.", backlog.set_aside
            )
        if self._collector is None:
            return
        counts, committer = self._collector._handler.counts(), self._collector._committer
        for kind, label, names in (
            ("calls", "status", _STATUSES),
            ("batches", "outcome", _OUTCOMES),
        ):
            family = CounterMetricFamily(f"hushtally_{kind}", f"By {label}.", labels=[label])
            for name in names:
                family.add_metric([name.lower()], counts[kind, name])
            yield family
        yield CounterMetricFamily(
            "hushtally_reports", "Acknowledged, repeats included.", counts["reports", "ACCEPTED"]
        )
        yield CounterMetricFamily(
            "hushtally_store_losses", "Times that the store lost its data.", self._collector._losses
        )
        yield CounterMetricFamily("hushtally_commits", "Writes to the store.", committer.commits)
        yield GaugeMetricFamily(
            "hushtally_waiting_calls", "Waiting for the store.", committer.waiting_calls
        )


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Quiet(WSGIRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """The default would log each caller's address."""


@contextmanager
def metrics_port(
    port: int, store: Store, collector: Collector | None, healthy: Callable[[], bool]
) -> Iterator[None]:
    """Serves /metrics, and /health for checks that cannot speak gRPC."""
    registry = prometheus_client.CollectorRegistry()
    registry.register(_Figures(store, collector))
    prometheus_client.ProcessCollector(registry=registry)
    metrics = prometheus_client.make_wsgi_app(registry)

    def app(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] != "/health":
            return list(metrics(environ, respond))
        status = "200 OK" if healthy() else "503 Service Unavailable"
        respond(status, [("Content-Type", "text/plain")])
        return [status.encode()]

    address = free_address(Address("127.0.0.1", port), "--metrics-port")
    with make_server(address.host, address.port, app, _Server, _Quiet) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        event(logging.INFO, "serving metrics", url=f"http://{address}/metrics")
        try:
            yield
        finally:
            server.shutdown()
