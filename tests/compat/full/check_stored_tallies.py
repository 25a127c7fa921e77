"""Stores and backups that the release has just written open whole under today's code."""

import pytest

from hushtally import load_registry
from tests.compat import reports
from tests.compat.command import run_json
from tests.compat.full.figures import assert_same_figures
from tests.compat.full.jobs import new_requests, run_commands, write_store
from tests.compat.inputs import REGISTRY, in_folder_of_inputs

ESTIMATES = [f"estimate {name} --by day --where platform=mac" for name in load_registry(REGISTRY)]


@pytest.fixture(scope="module")
def requests(release):
    """Every store here gets these same reports, so all must give the same estimates."""
    return release.call(new_requests)


@pytest.fixture(scope="module")
def released_estimates(release, requests):
    with in_folder_of_inputs():
        release.call(write_store, "hushtally-data", requests)
        return release.call(run_commands, *ESTIMATES)


@pytest.fixture(params=["sqlite", "redis"])
def written(request, release, requests, inputs):
    """The location of a store that the release wrote."""
    location = request.getfixturevalue("redis").url if request.param == "redis" else "written"
    release.call(write_store, location, requests)
    return location


def assert_whole(location, requests, released_estimates):
    for line, released in released_estimates.items():
        assert_same_figures(released, run_json(f"{line} --store {location}"), line)

    metrics = run_json(f"status --store {location}")["metrics"]
    assert [each["metric"] for each in metrics if each["retired"]] == ["ue"]
    run_json(f"retire ue --all --undo --store {location}")

    # The store also remembers its batches' ids, so a retry counts nothing twice.
    with reports.collector_on(location) as address:
        for each in requests:
            reports.submit(address, each)
    assert run_json(f"estimate oue --store {location}")["reports"] == 800
    assert {each["reports"] for each in run_json(f"status --store {location}")["metrics"]} == {800}


def test_a_store_opens_whole(written, release, requests, released_estimates):
    (status,) = release.call(run_commands, f"status --store {written}").values()
    assert bool(status["backlog"]) == written.startswith("redis://")
    assert_same_figures(status, run_json(f"status --store {written}"))
    assert_whole(written, requests, released_estimates)


def test_a_backup_imports_whole(written, release, requests, released_estimates):
    (exported,) = release.call(run_commands, f"export backup.jsonl.gz --store {written}").values()
    assert_same_figures(exported, run_json("import backup.jsonl.gz --store restored"))
    assert_whole("restored", requests, released_estimates)
    assert run_json(f"import backup.jsonl.gz --store {written}")["reports"] == 0
