"""What users do with hushtally. The checks run these functions under one install or the other."""

import pkgutil
from importlib.util import find_spec
from pathlib import Path

import hushtally
from tests.compat import reports
from tests.compat.command import run_json


def importable_packages():
    """The folder of each hushtally package that this Python can import."""
    names = (each.name for each in pkgutil.iter_modules() if each.name.startswith("hushtally"))
    return [Path(find_spec(name).origin).parent for name in names]


def run_commands(*lines):
    """By command line, its JSON result."""
    return {line: run_json(line) for line in lines}


def run_app(target, events, options):
    """Record each (metric, value) with a Client, send them, and give its statistics."""
    with hushtally.Client("metrics.toml", target, close_timeout=60, **options) as client:
        for metric, value in events:
            client.record(metric, value)
        client.flush(timeout=60)
    return {name: getattr(client.stats(), name) for name in ("sent", "over_budget", "dropped")}


def run_app_offline(target, events, options):
    """Record each (metric, value), and leave the reports queued in the device's folder."""
    with hushtally.Client("metrics.toml", target, close_timeout=60, **options) as client:
        for metric, value in events:
            client.record(metric, value)


def opt_out(target, state_dir):
    with hushtally.Client("metrics.toml", target, state_dir) as client:
        assert client.opt_out()


def new_requests():
    return [reports.new_request(period_start) for period_start in reports.PERIODS]


def write_store(location, requests):
    """Store two requests, and retire a metric. On Redis, the second request stays as a backlog."""
    counted, waiting = requests
    with reports.collector_on(location) as address:
        reports.submit(address, counted)
    run_json(f"estimate rr --store {location}")  # which counts any backlog
    with reports.collector_on(location, aggregate=False) as address:
        reports.submit(address, waiting)
    run_json(f"retire ue --all --store {location}")
