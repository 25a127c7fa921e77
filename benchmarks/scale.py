"""`hushtally loadtest` with 100,000 users and with a million, each on a new durable Redis.

The small run comes before and after the large one, so that the machine's drift can be seen.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.rigs.collectors import HUSHTALLY
from tests.rigs.redis_servers import Redis


def run(users):
    with tempfile.TemporaryDirectory() as folder, Redis(Path(folder) / "redis") as redis:
        flags = ("--users", users, "--store", redis.url, "--out", f"hushtally-{users}.html")
        command = [*HUSHTALLY, "loadtest", "--format", "json", *map(str, flags)]
        found = json.loads(subprocess.check_output(command))
    assert (found["failures"], found["warnings"]) == (0, []), found
    assert found["reports_counted"] == found["reports_sent"]
    used = {each["name"]: each for each in found["processes"]}
    print(
        f"| {users:,} | {found['reports_counted']:,} | {found['calls_per_second']:,.0f}"
        f" | {found['p99_ms']:.0f} ms | {found['seconds'] / users * 1e6:.0f} µs",
        *(
            f"| {used[name]['cpu_us_per_call']:.0f} µs, {used[name]['peak_mib']:.0f} MiB"
            for name in NAMES
        ),
        f"| {found['mae']:.5f} | {found['top_k_recall']:.1f} |",
        flush=True,
    )
    return found["seconds"] / users, used["Collector"]["peak_mib"]


NAMES = ("Collector", "Redis", "Locust")

if __name__ == "__main__":
    print("| Users | Reports | Calls a second | 99% | Time a user |", *NAMES, "| MAE | Recall |")
    before, large, after = map(run, (100_000, 1_000_000, 100_000))
    for at, name in enumerate(("Time a user", "The collector's peak memory")):
        print(f"{name}, a million against 100,000: {2 * large[at] / (before[at] + after[at]):.2f}×")
