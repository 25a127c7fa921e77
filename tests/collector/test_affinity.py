import os
import sys

import psutil
import pytest

from hushtally import load_registry
from hushtally_collector import affinity
from tests.rigs.collectors import Service, accepted, batch_of
from tests.rigs.network import eventually
from tests.rigs.registries import TRUTHFUL, write_registry


def choices(core, own, loads):
    """Chance plays a part, but 200 tries miss a possible choice under 1 time in 10**30."""
    return {affinity.choose(core, own, dict(enumerate(loads))) for _ in range(200)}


def test_an_idle_collector_is_left_alone_and_a_busy_one_takes_a_quiet_core():
    assert choices(None, 0.1, [0.9, 0.1]) == {None}
    assert choices(None, 0.5, [0.9, 0.2, 0.2]) == {1, 2}


def test_a_collector_moves_only_from_a_core_that_it_shares_or_may_no_longer_use():
    assert choices(0, 0.9, [1.0, 0.0]) == {0}
    assert choices(0, 0.5, [1.0, 0.0]) == {0, 1}
    assert choices(5, 0.5, [1.0, 0.0]) == {1}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has thread affinity")
@pytest.mark.slow
def test_a_busy_collectors_threads_share_a_core_and_its_main_thread_is_free(tmp_path):
    path = write_registry(tmp_path, m=TRUTHFUL)
    metric = load_registry(path)["m"]
    # However slow this machine is, it counts as busy.
    (tmp_path / "sitecustomize.py").write_text(
        "from hushtally_collector import affinity\naffinity._BUSY = 0"
    )
    with Service(tmp_path, "serve", path, environment={"PYTHONPATH": str(tmp_path)}) as service:
        assert accepted(service.address, batch_of(metric, b"\0"))
        process = psutil.Process(service.process.pid)

        def placed():
            mine = [
                t.id for t in process.threads() if os.sched_getscheduler(t.id) == os.SCHED_BATCH
            ]
            cores = set().union(*map(os.sched_getaffinity, mine))
            return len(mine) >= 5 and len(cores) == 1

        assert eventually(placed)
        assert os.sched_getaffinity(process.pid) == os.sched_getaffinity(0)
