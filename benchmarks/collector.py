"""Measures the CPU time of a call, beside plain gRPC servers, and the memory that Redis uses.

The servers take turns under the same 64 callers, and each figure is the median of its rounds.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import psutil

from benchmarks.load import offer
from hushtally import load_registry
from hushtally_store import open_store
from tests.rigs.collectors import Service, checked_batch
from tests.rigs.network import eventually
from tests.rigs.redis_servers import Redis
from tests.rigs.registries import metric_of, reports_of, settings_for, write_registry

VALUES = [str(n) for n in range(100)]
ROUNDS, SECONDS = 7, 4


def cpu(process):
    return sum(psutil.Process(process.pid).cpu_times()[:4])  # with the children that it waited for


@contextmanager
def baseline(*arguments):
    command = [sys.executable, "-m", "benchmarks.baselines", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield SimpleNamespace(address=process.stdout.readline().strip(), process=process)
        finally:
            process.kill()


def one_round(server, redis, store, metric, size):
    """Calls a second, and the server's and Redis's µs a call, until every report is counted."""
    reports = reports_of(metric, (VALUES * 10)[:size])
    held = store and store.report_count(metric.fingerprint)
    began, before = time.monotonic(), (cpu(server.process), cpu(redis.process))
    statuses = offer(server.address, metric, reports, SECONDS, callers=64)
    assert set(statuses) == {"OK"}, statuses
    done = statuses["OK"]
    if store:
        eventually(lambda: store.report_count(metric.fingerprint) == held + done * size)
    own, theirs = cpu(server.process) - before[0], cpu(redis.process) - before[1]
    return done / (time.monotonic() - began), own / done * 1e6, theirs / done * 1e6


def calls(folder):
    path = write_registry(folder, m=settings_for("oue", VALUES))
    metric = load_registry(path)["m"]
    with ExitStack() as stack:
        start = stack.enter_context
        redis, other = start(Redis(folder / "calls")), start(Redis(folder / "plain"))

        def collector(location, *flags):
            service = start(Service(folder, "serve", path, "--store", location, *flags))
            return service, redis, start(open_store(location))

        ours = collector(redis.url)
        cases = {
            "An empty handler": (start(baseline("empty")), other, None, 4),
            "The same, its threads on one core": (start(baseline("placed")), other, None, 4),
            "One `XADD` a call": (start(baseline("xadd", other.url)), other, None, 1),
            "Collector, Redis": (*ours, 4),
            "The same, in batches": (*ours, 1000),
            "Collector, Redis, `--no-affinity`": (
                *collector(redis.url.removesuffix("/0") + "/1", "--no-affinity"),
                4,
            ),
            "Collector, SQLite": (*collector(folder / "store"), 4),
        }
        rounds = [
            [one_round(*case[:3], metric, case[3]) for case in cases.values()]
            for _ in range(1 + ROUNDS)
        ][1:]
    print("| Server | Reports a call | Calls a second | Its CPU a call | Redis's |")
    for (name, case), found in zip(cases.items(), zip(*rounds, strict=True), strict=True):
        rate, own, theirs = map(median, zip(*found, strict=True))
        print(f"| {name} | {case[3]:,} | {rate:,.0f} | {own:.0f} µs | {theirs:.0f} µs |")
    for name, ratio in {
        "CPU a call against the empty handler": lambda r: sum(r[3][1:]) / r[0][1],
        "CPU a call against the same on one core": lambda r: sum(r[3][1:]) / r[1][1],
        "Reports a second in batches against XADD": lambda r: 1000 * r[4][0] / r[2][0],
    }.items():
        each = sorted(map(ratio, rounds))
        print(f"{name}: {median(each):,.2f}× (rounds from {each[0]:,.2f} to {each[-1]:,.2f})")


def storage(folder):
    with Redis(folder / "storage") as redis, open_store(redis.url, create=True) as store:

        def size(pattern):
            return sum(redis.client.memory_usage(k, samples=0) for k in redis.client.keys(pattern))

        metric, held = metric_of("oue", VALUES), 0
        report, closes = metric.perturb("1"), int(time.time()) + 86_400
        empty = redis.client.info("memory")["used_memory"]
        for total in (1000, 100_000, 1_000_000):
            for _ in range((total - held) // 1000):
                store.append([checked_batch(metric, report, closes=closes) for _ in range(1000)])
                store.settle()
            held, grown = total, redis.client.info("memory")["used_memory"] - empty
            print(
                f"{total:,} ids: {size('*:ids:*') / total:.1f} bytes each in their key,"
                f" {grown / total:.1f} by all that Redis has allocated since it started"
            )
        for mechanism in ("oue", "rappor"):
            metric = metric_of(mechanism, VALUES)
            store.append([checked_batch(metric, reports_of(metric, VALUES * 50))])
            store.settle()
            print(f"one {mechanism} tally: {size(f'*:tally:{metric.fingerprint.hex()}*'):,} bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        calls(Path(scratch))
        storage(Path(scratch))
