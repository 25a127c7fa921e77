"""`hushtally aggregate`, which needs Redis and so is not in the record."""

from tests.compat.command import run_json, started
from tests.compat.full.jobs import new_requests, write_store
from tests.compat.surface.routes import fetch, prometheus_names
from tests.rigs.network import eventually, free_port

SERIES = {"hushtally_backlog_entries", "hushtally_set_aside_entries_total", "hushtally_store_up"}


def test_an_aggregator_counts_the_releases_backlog_and_serves_metrics(either, release, redis):
    release.call(write_store, redis.url, release.call(new_requests))
    port = free_port()
    line = f"aggregate --store {redis.url} --metrics-port {port}"
    with started(line, script=either.script) as aggregator:
        eventually(lambda: run_json(f"status --store {redis.url}")["backlog"] == 0)
        assert eventually(lambda: answer(port, "/health")).status == 200
        assert set(prometheus_names(answer(port, "/metrics").text)) >= SERIES
        aggregator.terminate()
        assert aggregator.wait() == 0
    metrics = run_json(f"status --store {redis.url}")["metrics"]
    assert {each["reports"] for each in metrics} == {800}


def answer(port, path):
    """None until the port is open."""
    try:
        return fetch(f"127.0.0.1:{port}", path)
    except ConnectionRefusedError:
        return None
