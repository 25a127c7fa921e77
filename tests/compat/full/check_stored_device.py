"""A device's folder that the release has just written opens whole under today's SDK."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from hushtally import load_registry
from hushtally_proto.v1 import collector_pb2 as wire
from tests.compat.command import run_json, unreachable_address
from tests.compat.full.figures import assert_same_figures
from tests.compat.full.jobs import opt_out, run_app, run_app_offline, run_commands
from tests.compat.reports import true_values

pytestmark = pytest.mark.usefixtures("inputs", "within_one_day")

DEVICE = {"state_dir": "device", "labels": {"platform": "mac"}}
# With equal ε, RAPPOR adds only its permanent noise, so a device repeats one report exactly.
EXTRA_METRICS = """
[metrics.permanent]
mechanism = "rappor"
epsilon = 2
lifetime_epsilon = 2

[metrics.capped]
categories = ["search"]
epsilon = 1
max_reports = 5
"""


@pytest.fixture
def registry(inputs):
    with Path("metrics.toml").open("a") as file:
        file.write(EXTRA_METRICS)
    return load_registry("metrics.toml")


@pytest.fixture
def listener():
    """The address of a server that accepts every batch, and the reports it got by fingerprint."""
    received = defaultdict(bytes)

    def submit(request, _):
        batches = wire.SubmitRequest.FromString(request).batches
        for batch in batches:
            received[batch.fingerprint] += batch.reports
        verdicts = [wire.Verdict(outcome=wire.ACCEPTED)] * len(batches)
        return wire.SubmitResponse(verdicts=verdicts).SerializeToString()

    calls = {"Submit": grpc.unary_unary_rpc_method_handler(submit)}
    with ThreadPoolExecutor(1) as pool:
        handler = grpc.method_handlers_generic_handler("hushtally.v1.Collector", calls)
        server = grpc.server(pool, [handler])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"127.0.0.1:{port}", received
        server.stop(None).wait()


def test_a_device_keeps_its_queue_its_spending_and_its_secret(release, today, registry, listener):
    address, received = listener
    events = [(name, value) for name in registry for value in true_values(registry[name], 4)]
    with unreachable_address() as unreachable:
        release.call(run_app_offline, unreachable, events, DEVICE)
    (released,) = release.call(run_commands, "inspect device").values()
    assert_same_figures(released, run_json("inspect device"))

    today.call(run_app, address, [], DEVICE)
    sizes = {name: len(received[metric.fingerprint]) for name, metric in registry.items()}
    assert sizes == {name: 4 * metric.report_bytes for name, metric in registry.items()}

    permanent = registry["permanent"]
    released_reports = received.pop(permanent.fingerprint)
    events = [("permanent", "search"), ("capped", "search"), ("capped", "search")]
    stats = today.call(run_app, address, events, DEVICE)
    assert stats == {"sent": 2, "over_budget": 1, "dropped": 0}  # 4 of the cap of 5 were spent
    assert released_reports.count(received[permanent.fingerprint]) == 3


def test_a_device_stays_opted_out(release, today, listener):
    address, received = listener
    release.call(opt_out, address, "device")
    stats = today.call(run_app, address, [("rr", "search")], DEVICE)
    assert (stats["dropped"], received) == (1, {})
