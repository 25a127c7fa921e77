"""Limits a child process to a fraction of one core."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

PERIOD = 0.1  # the seconds over which the limit is enforced; Linux's default

_CGROUPS = Path("/sys/fs/cgroup")


@contextmanager
def throttled(pid: int, share: float) -> Iterator[str]:
    """Yields the method used: "cgroup" if this process may create one, or else "pauses"."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_in_cgroup(pid, share))
            method = "cgroup"
        except OSError:
            stack.enter_context(_paused_often(pid, share))
            method = "pauses"
        yield method


@contextmanager
def _in_cgroup(pid: int, share: float) -> Iterator[None]:
    """The new cgroup is inside our own, so every limit on this process still binds the child."""
    period, quota = round(PERIOD * 1e6), round(PERIOD * share * 1e6)
    lines = Path("/proc/self/cgroup").read_text("utf-8").splitlines()
    ours = {
        name: at for _, names, at in (x.split(":", 2) for x in lines) for name in names.split(",")
    }
    if "cpu" in ours:
        parent = _CGROUPS / f"cpu{ours['cpu']}"
        limits = {"cpu.cfs_period_us": f"{period}", "cpu.cfs_quota_us": f"{quota}"}
    else:  # version 2
        parent, limits = Path(f"{_CGROUPS}{ours.get('', '/')}"), {"cpu.max": f"{quota} {period}"}
    group = parent / f"hushtally-{os.urandom(4).hex()}"
    group.mkdir()
    try:
        for name, text in (limits | {"cgroup.procs": str(pid)}).items():
            with (group / name).open("r+") as file:  # fails unless the kernel made the file
                file.write(text)
        yield
    finally:
        with suppress(OSError):
            for member in (group / "cgroup.procs").read_text("utf-8").split():
                (parent / "cgroup.procs").write_text(member, "utf-8")
        with suppress(OSError):
            group.rmdir()


@contextmanager
def _paused_often(pid: int, share: float) -> Iterator[None]:
    """Suspends the process whenever it has used more CPU time than its share."""
    done = threading.Event()

    def hold() -> None:
        with suppress(psutil.NoSuchProcess):
            process, credit = psutil.Process(pid), 0.0
            used, checked = sum(process.cpu_times()[:2]), time.monotonic()
            while not done.wait(PERIOD * share):
                before, used = used, sum(process.cpu_times()[:2])
                then, checked = checked, time.monotonic()
                credit = min(credit + (checked - then) * share - (used - before), PERIOD * share)
                if credit < 0:
                    process.suspend()
                    done.wait(-credit / share)
                    process.resume()

    thread = threading.Thread(target=hold, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
