"""The checker itself: it must fail on a planted break, and pass an addition."""

import argparse
import json
import re
from dataclasses import make_dataclass

import pytest

import hushtally
import hushtally_collector
from tests.compat import command
from tests.compat.breaks import assert_compatible, breaks, fact_breaks
from tests.compat.inputs import in_folder_of_inputs
from tests.compat.record import recorded
from tests.compat.surface.json_keys import keys_of
from tests.compat.surface.outputs import results_of
from tests.compat.surface.signatures import parameters_of, signature_breaks


@pytest.mark.slow
def test_a_removed_name_is_a_break(monkeypatch):
    monkeypatch.delattr(hushtally_collector, "retire")
    with pytest.raises(AssertionError, match=r"hushtally_collector: lost `retire`"):
        assert_compatible("names")


@pytest.mark.slow
def test_a_removed_method_is_a_break(monkeypatch):
    owner = next(kind for kind in hushtally.Client.__mro__ if "opt_in" in vars(kind))
    monkeypatch.delattr(owner, "opt_in")
    with pytest.raises(AssertionError, match=r"hushtally\.Client: lost `opt_in\(\)`"):
        assert_compatible("names")


@pytest.mark.slow
def test_a_field_removed_from_a_result_is_a_break(monkeypatch):
    smaller = make_dataclass("Status", ["store", "set_aside", "metrics"])
    smaller.__module__ = "hushtally_collector"

    def status(store) -> smaller: ...

    monkeypatch.setattr(hushtally_collector, "status", status)
    with pytest.raises(AssertionError, match=r"status\(\): lost `backlog`"):
        assert_compatible("names")


@pytest.mark.slow
def test_a_removed_flag_is_a_break(monkeypatch):
    add_argument = argparse.ArgumentParser.add_argument

    def add_all_but_truth(parser, *flags, **options):
        return None if "--truth" in flags else add_argument(parser, *flags, **options)

    monkeypatch.setattr(argparse.ArgumentParser, "add_argument", add_all_but_truth)
    with pytest.raises(AssertionError, match="hushtally estimate --truth: it is gone"):
        assert_compatible("flags")


def test_a_removed_json_key_is_a_break(monkeypatch):
    def run_without_fingerprints(line):
        document = json.loads(command.run(line).out)
        for metric in document["metrics"]:
            del metric["fingerprint"]
        return command.Finished(0, json.dumps(document), "")

    monkeypatch.setattr("tests.compat.surface.outputs.run", run_without_fingerprints)
    with in_folder_of_inputs():
        today = results_of("check metrics.toml", {})
    released = {
        subject: facts for subject, facts in recorded("outputs").items() if subject in today
    }
    assert breaks("outputs", released, today) == [
        "hushtally check metrics.toml > metrics: lost `fingerprint: str`"
    ]


@pytest.mark.parametrize(
    ("today", "is_break"),
    [
        ({"n": 1, "x": 0.5, "unset": None, "rows": [{"a": "b"}], "new": 1}, False),
        ({"n": 1, "x": 1, "unset": "set", "rows": [{"a": "b", "new": 1}]}, False),
        ({"n": 1, "x": 0.5, "rows": [{"a": "b"}]}, True),
        ({"n": 1.0, "x": 0.5, "unset": None, "rows": [{"a": "b"}]}, True),
        ({"n": 1, "x": "0.5", "unset": None, "rows": [{"a": "b"}]}, True),
        ({"n": 1, "x": None, "unset": None, "rows": [{"a": "b"}]}, True),
        ({"n": 1, "x": 0.5, "unset": None, "rows": [{"renamed": "b"}]}, True),
        ({"n": 1, "x": 0.5, "unset": None, "rows": {"a": "b"}}, True),
    ],
)
def test_json_may_gain_keys_but_not_lose_them_or_change_their_types(today, is_break):
    released = {"n": 1, "x": 0.5, "unset": None, "rows": [{"a": "b"}]}
    assert bool(breaks("outputs", keys_of("", released), keys_of("", today))) == is_break


@pytest.mark.parametrize(
    ("today", "problem"),
    [
        (lambda a, _b, c=1, *, d=2: 0, None),
        (lambda a, renamed, c=1.0, new=0, d=2, *, newer=0: 0, None),
        (lambda a=0, _b=0, c=1, *, d=2: 0, None),
        (lambda a, _b, c=1: 0, "the parameter d is gone"),
        (lambda z, _b, c=1, *, d=2: 0, "the parameter a is gone"),
        (lambda a, _b, new=0, c=1, *, d=2: 0, "c is no longer parameter number 3"),
        (lambda a, _b, *, c=1, d=2: 0, "c is no longer parameter number 3"),
        (lambda a, /, _b, c=1, *, d=2: 0, "a can no longer be given by keyword"),
        (lambda a, _b, c=3, *, d=2: 0, "the default of c was 1, and is 3"),
        (lambda a, _b, c=1, *, d: 0, "the default of d was 2, and is gone"),
        (lambda a, _b, c=1, *, d=2, new: 0, "new is new and required"),
    ],
)
def test_a_signature_must_take_every_released_call(today, problem):
    released = parameters_of(lambda a, _b, c=1, *, d=2: 0)
    assert next(signature_breaks(released, parameters_of(today)), None) == problem


def test_a_command_may_need_fewer_flags_but_not_more():
    assert list(fact_breaks(["needs --old"], [])) == []
    assert list(fact_breaks([], ["needs --new"])) == ["now needs --new"]


def test_a_changed_exit_status_is_shown_beside_the_released_one():
    assert list(fact_breaks(["exit 2"], ["exit 1"])) == ["lost `exit 2`, and has `exit 1`"]


def test_the_record_has_the_json_of_every_released_command():
    commands = {re.sub(" --format$", "", flag) for flag in recorded("flags") if "--format" in flag}
    with_json = [
        f"{subject} "
        for section in ("outputs", "slow_outputs", "routes")
        for subject, facts in recorded(section).items()
        if any(": " in fact for fact in facts)
    ]
    never_run = {name for name in commands if not any(s.startswith(f"{name} ") for s in with_json)}
    assert never_run == {"hushtally aggregate"}  # it prints no result
