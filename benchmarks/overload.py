"""The collector's memory under ten times its capacity, and with Redis stopped, dead or full.

One machine cannot send ten times what it can take. So the collector is held to a small share of a
core, by stopping and resuming it, and its capacity is measured like that.
"""

import signal
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.load import offer
from hushtally import load_registry
from hushtally_store import open_store
from tests.rigs.collectors import Service, accepted, batch_of, stored_reports
from tests.rigs.network import eventually
from tests.rigs.redis_servers import Redis
from tests.rigs.registries import reports_of, settings_for, write_registry

SECONDS, REPORTS = 40, 300


@contextmanager
def throttled(process, sizes):
    """Let the process run a tenth of the time, and append its MiB to `sizes` ten times a second."""
    done, watched = threading.Event(), psutil.Process(process.pid)

    def throttle():
        while not done.wait(0.01):
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.09)
            sizes.append(watched.memory_info().rss / 2**20)
            process.send_signal(signal.SIGCONT)

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def main(folder):
    path = write_registry(folder, m=settings_for("oue", map(str, range(100))))
    metric = load_registry(path)["m"]
    reports = reports_of(metric, "1" * REPORTS)
    with (
        Redis(folder / "redis") as redis,
        Service(folder, "serve", path, "--store", redis.url) as service,
    ):
        with throttled(service.process, sizes := []):
            acknowledged = offer(service.address, metric, reports, 20, callers=32)["OK"]
        capacity = acknowledged / 20
        print(f"capacity when throttled: {capacity:.0f} calls a second, in {max(sizes):.0f} MiB")
        signal_redis, limit = lambda n: redis.process.send_signal(n), redis.client.config_set
        phases = {
            "Redis working": (lambda: None, lambda: None),
            "Redis stopped": (
                lambda: signal_redis(signal.SIGSTOP),
                lambda: signal_redis(signal.SIGCONT),
            ),
            "Redis dead": (redis.kill, redis.start),
            "Redis full": (lambda: limit("maxmemory", 1), lambda: limit("maxmemory", 0)),
        }
        for name, (break_redis, restore_redis) in phases.items():
            break_redis()
            with throttled(service.process, sizes := []):
                statuses = offer(service.address, metric, reports, SECONDS, rate=10 * capacity)
            restore_redis()
            began = time.monotonic()
            eventually(lambda: accepted(service.address, batch_of(metric, reports)))
            acknowledged += statuses["OK"] + 1
            quarter = len(sizes) // 4
            peaks = [max(sizes[at * quarter : (at + 1) * quarter]) for at in range(4)]
            print(
                f"{name}: offered {statuses.total() / SECONDS / capacity:.1f}× capacity;"
                f" peak MiB by quarter {' '.join(f'{peak:.0f}' for peak in peaks)}"
                f" (last over second {peaks[3] / peaks[1]:.2f}×);"
                f" accepting again after {time.monotonic() - began:.1f} s; {dict(statuses)}"
            )
        with open_store(redis.url) as store:
            counted = stored_reports(store, metric) // REPORTS
        # More may be counted: a call that timed out may still have been stored.
        print(f"batches acknowledged {acknowledged:,}, counted {counted:,}")
        assert counted >= acknowledged


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
