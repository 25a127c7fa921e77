"""What a device's call costs the collector and Redis, for sizing."""

import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.load import offer
from hushtally import load_registry
from hushtally_collector import open_store
from tests.rigs.collectors import Service, checked_batch
from tests.rigs.redis_servers import Redis
from tests.rigs.registries import metric_of, reports_of, settings_for, write_registry

VALUES = [str(n) for n in range(100)]


def cpu(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def calls(folder):
    path = write_registry(folder, m=settings_for("oue", VALUES))
    metric = load_registry(path)["m"]
    with Redis(folder / "calls") as redis:
        for name, store in (("sqlite", folder / "store"), ("redis", redis.url)):
            with Service(folder, "serve", path, "--store", store) as service:
                before = cpu(service.process), cpu(redis.process)
                done = offer(service.address, metric, reports_of(metric, "1234"), 15, callers=64)[
                    "OK"
                ]
                own, theirs = cpu(service.process) - before[0], cpu(redis.process) - before[1]
                memory = psutil.Process(service.process.pid).memory_info().rss / 2**20
            print(
                f"{name}: {done / 15:,.0f} calls a second; CPU a call: collector"
                f" {own / done * 1e6:.0f} µs, Redis {theirs / done * 1e6:.0f} µs;"
                f" collector {memory:.0f} MiB"
            )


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
