"""The record is what the real release gives, and today's code keeps its slow sections."""

import pytest

from tests.compat.breaks import assert_compatible
from tests.compat.full.installs import ROOT
from tests.compat.full.jobs import importable_packages
from tests.compat.record import SECTIONS, SLOW_SECTIONS, observe, recorded


def test_the_released_environment_can_import_only_the_releases_code(release):
    """`source` is the released commit, as `git archive` gave it."""
    source = release.folder / "source"
    packages = release.call(importable_packages)
    assert {package.name: code_in(package) for package in packages} == {
        package.name: code_in(package) for package in source.glob("*/hushtally*/")
    }
    assert packages


def test_todays_environment_runs_this_checkout(today):
    for package in today.call(importable_packages):
        assert package.parents[1] == ROOT


def code_in(package):
    return {file.relative_to(package): file.read_bytes() for file in package.rglob("*.py")}


@pytest.mark.parametrize("section", SECTIONS)
def test_the_record_is_what_the_release_gives(release, section):
    assert release.call(observe, section) == recorded(section)


@pytest.mark.parametrize("section", SLOW_SECTIONS)
def test_todays_code_keeps_the_released_surface(today, section):
    today.call(assert_compatible, section)
