"""The CPU time and memory of each process, sampled while a load test runs."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import psutil

from hushtally_core.address import Address
from hushtally_loadtest.swarm.results import Usage
from hushtally_store.interface import Store, StoreError

Reading = tuple[float, int]  # CPU seconds so far, and resident bytes


class Meter:
    def __init__(self, store: Store, pids: dict[str, int]) -> None:
        self._store, self._pids = store, pids
        self.samples: defaultdict[str, list[tuple[float, float, int]]] = defaultdict(list)
        self._names: dict[int, str] = {}

    def sample(self, now: float) -> None:
        for name, (cpu, size) in self._read():
            self.samples[name].append((now, cpu, size))

    def _read(self) -> Iterator[tuple[str, Reading]]:
        for name, pid in self._pids.items():
            with suppress(psutil.Error):
                parent = psutil.Process(pid)
                for process in (parent, *parent.children()):
                    if process.pid not in self._names:
                        if "resource_tracker" in " ".join(process.cmdline()):
                            continue
                        number = sum(known.startswith(name) for known in self._names.values())
                        self._names[process.pid] = f"{name} worker {number}" if number else name
                    if size := process.memory_info().rss:
                        yield self._names[process.pid], (sum(process.cpu_times()[:2]), size)
        with suppress(StoreError):
            yield from self._store.server_usage().items()

    def usages(self, calls: int) -> list[Usage]:
        found = []
        for name, samples in self.samples.items():
            cpu, peak = samples[-1][1] - samples[0][1], max(size for *_, size in samples)
            found.append(Usage(name, cpu, cpu / calls * 1e6 if calls else None, peak / 2**20))
        return found


def listening_pid(address: Address) -> int | None:
    """The process that listens at a loopback address, if the system reveals it."""
    with suppress(psutil.Error):
        for socket in psutil.net_connections("tcp") if address.is_loopback else ():
            if socket.status == psutil.CONN_LISTEN and socket.laddr[1:] == (address.port,):
                return socket.pid
    return None
