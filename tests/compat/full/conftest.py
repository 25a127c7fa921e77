"""Plain pytest collects nothing here. `make compat` installs the release, and runs check_*.py."""

import os
import sys
import time
from pathlib import Path

import pytest

from tests.compat.full.installs import ROOT, Install
from tests.compat.inputs import write_inputs


@pytest.fixture(scope="session")
def release():
    if "RELEASED_ENVIRONMENT" not in os.environ:
        pytest.fail('This needs the release. Run it with: make compat ARGS="-k NAME"')
    return Install(ROOT / os.environ["RELEASED_ENVIRONMENT"])


@pytest.fixture(scope="session")
def today():
    return Install(Path(sys.prefix))


@pytest.fixture(params=["release", "today"])
def either(request):
    """Each install in turn. That the release passes shows that the check itself is right."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """Work in a folder that holds the input files."""
    (folder := tmp_path / "inputs").mkdir()
    monkeypatch.chdir(folder)
    write_inputs()


@pytest.fixture
def within_one_day():
    """A device's cap starts again at midnight UTC, so wait for it if it is near."""
    if (left := -time.time() % 86_400) < 300:
        time.sleep(left + 1)
