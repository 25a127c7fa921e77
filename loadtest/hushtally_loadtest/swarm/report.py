"""A load test's HTML report."""

from itertools import pairwise
from pathlib import Path

from hushtally_files.page import write_page
from hushtally_loadtest.swarm.locust_process import Progress
from hushtally_loadtest.swarm.results import EDGE_SHARE, Load, Outcome


def write_load_page(path: Path, load: Load, outcome: Outcome, done: Progress) -> None:
    processes = [
        {
            "name": name,
            "memory": [(at, size / 2**20) for at, _, size in samples],
            "cpu": [
                (at, (cpu - earlier) / (at - then))
                for (then, earlier, _), (at, cpu, _) in pairwise(samples)
                if at - then > 0.25  # CPU time is counted in coarse ticks
            ],
        }
        for name, samples in done.meter.samples.items()
    ]
    charts = {"timeline": done.timeline, "processes": processes}
    values = {"load": load, "run": outcome, "charts": charts, "share": EDGE_SHARE}
    write_page(path, "hushtally_loadtest", "loadtest.html", **values)
