"""What the SDK costs its host. Each figure comes from a fresh process."""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hushtally import policy
from tests.rigs.collectors import FakeCollector
from tests.rigs.network import free_port
from tests.rigs.registries import settings_for, write_registry

IMPORT = """
import sys, time
began = time.process_time()
exec(sys.argv[1])
print(time.process_time() - began)
"""

RECORD = """
import json, sys, time, hushtally
client = hushtally.Client("metrics.toml", sys.argv[1], sys.argv[2])
client.record("m", "1")
client.flush(0.5)  # so that a call is failing or hanging from here on
times = []
for burst in range(200):
    for _ in range(100):
        began = time.perf_counter()
        client.record("m", "1")
        times.append(time.perf_counter() - began)
    time.sleep(0.005)
times.sort()
print(json.dumps([times[len(times) // 2], times[len(times) * 999 // 1000], time.time()]))
"""

MEMORY = """
import json, sys, time, psutil, hushtally
client = hushtally.Client("metrics.toml", sys.argv[1], sys.argv[2])
client.record("m", "1")
client.flush(1)  # loads gRPC
sizes = []
for tenth in range(10):
    for _ in range(100):
        for _ in range(1000):
            client.record("m", "1")
        time.sleep(float(sys.argv[3]))
    sizes.append(psutil.Process().memory_info().rss / 2**20)
client.close(60)
print(json.dumps([sizes, vars(client.stats())]))
"""


def run(folder, code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)


def imports(folder):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    statements = ("import grpc", "import hushtally", "from hushtally import Client")
    rounds = [[run(folder, IMPORT, statement) for statement in statements] for _ in range(21)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for statement, seconds in zip(statements, medians, strict=True):
        print(f"{statement}: {seconds * 1e3:.1f} ms of CPU ({seconds / medians[0]:.2f}× grpc)")


def record_and_exit(folder):
    with (
        FakeCollector() as working,
        FakeCollector() as hanging,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        hanging.answer = hanging.hang
        ports = {
            "working": working.port,
            "down": free_port(),
            "silent": silent.getsockname()[1],
            "hanging": hanging.port,
        }
        baseline = None
        for name, port in ports.items():
            median, slow, ended = run(folder, RECORD, f"127.0.0.1:{port}", name)
            exit_time, baseline = time.time() - ended, baseline or median
            print(
                f"collector {name}: record {median * 1e6:.1f} µs"
                f" ({median / baseline:.2f}× working),"
                f" 99.9% within {slow * 1e6:.0f} µs; exit {exit_time:.2f} s"
                f" ({exit_time / policy.CLOSE_TIMEOUT:.2f}× the deadline)"
            )


def memory(folder):
    for name, pause in (("in bursts of 1,000", 0.005), ("flat out", 0)):
        state = folder / f"memory-{pause}"
        sizes, stats = run(folder, MEMORY, f"127.0.0.1:{free_port()}", state, pause)
        on_disk = sum(path.stat().st_size for path in state.iterdir())
        print(
            f"a million events {name}, collector down: MiB at each tenth"
            f" {' '.join(f'{size:.0f}' for size in sizes)};"
            f" last over third {sizes[-1] / sizes[2]:.2f}×;"
            f" queue {stats['queued'] * 13 / policy.OUTBOX_BYTES:.3f}× its bound;"
            f" folder {on_disk / 2**20:.1f} MiB; {stats}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # With cached bytecode, as an installed package has.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{scratch}/bytecode"
        settings = settings_for("oue", map(str, range(100)), max_reports=1_000_000)
        write_registry(Path(scratch), m=settings)
        for measure in (imports, record_and_exit, memory):
            measure(Path(scratch))
