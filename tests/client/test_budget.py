import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hushtally import Stats
from hushtally.device import budget
from hushtally_core.periods import period_start
from tests.rigs.registries import LETTERS, TRUTHFUL, registry_of, settings_for

DAY = 86_400
CAPPED = TRUTHFUL | {"max_reports": 3}
ONE_A_DAY = TRUTHFUL | {"unit": "device"}

pytestmark = pytest.mark.usefixtures("clock")


def test_the_first_events_are_sent_and_the_rest_are_over_budget(run, fake):
    client = run("abcde", CAPPED)
    assert client.stats() == Stats(recorded=5, sent=3, over_budget=2)
    assert fake.reports(client.metric) == [b"\0", b"\1", b"\2"]


def test_a_bad_value_spends_and_sends_like_any_other(run, fake):
    client = run([None, "unlisted", object(), "a"], CAPPED)
    assert client.stats() == Stats(recorded=4, sent=3, over_budget=1)
    assert fake.reports(client.metric) == [bytes([len(LETTERS)])] * 3


def test_the_cap_holds_across_runs_and_refills_in_the_next_period(run, clock):
    assert [run("aa", CAPPED).stats().sent for _ in range(3)] == [2, 1, 0]
    clock.shift = DAY
    assert run("aaaa", CAPPED).stats().sent == 3


@pytest.mark.parametrize(
    "edit",
    [
        {"categories": ["z", *LETTERS]},
        {"mechanism": "oue"},
        {"epsilon": 1},
        {"period": "hour"},
        {"period": "week"},
        {"unit": "device", "max_reports": 1},
    ],
)
def test_editing_a_metric_does_not_refill_its_budget(run, edit):
    run("aaa", CAPPED)
    assert run("a", CAPPED | edit).stats() == Stats(recorded=1, over_budget=1)


def test_epsilon_spent_under_an_old_registry_counts_against_the_new(run):
    run("aa", settings_for("oue", epsilon=4, max_reports=2))
    assert run("a" * 10, settings_for("oue", epsilon=1, max_reports=10)).stats().sent == 2


@pytest.mark.parametrize("days", [(-1, -2, -3), (-3, -2, -1, 0), (-400,), (-1, 0, -1, 0)])
def test_a_clock_set_back_does_not_refill_the_budget(run, clock, days):
    sent = run("aa", CAPPED).stats().sent
    for day in days:
        clock.shift = day * DAY
        sent += run("aaa", CAPPED).stats().sent
    assert sent == 3


def test_a_clock_that_was_years_ahead_is_believed_after_one_whole_period(run, clock):
    sent = []
    for day in (4000, 0, 1, 2):
        clock.shift = day * DAY
        sent.append(run("aaa", CAPPED).stats().sent)
    assert sent == [3, 0, 0, 3]


@given(st.integers(0, DAY), st.lists(st.tuples(st.integers(0, DAY), st.integers(0, 40 * DAY))))
def test_setting_the_clock_back_never_earns_more_than_the_time_that_passed(start, steps):
    """Each step lets some time pass, and then sets the clock back by any amount."""
    metric, now, passed = registry_of(m=CAPPED)["m"], 20_000 * DAY + start, start
    with closing(sqlite3.connect(":memory:")) as db:
        for statement in budget.SCHEMA:
            db.execute(statement)
        spent = budget.spend(db, metric, period_start("day", now), 3)
        for wait, back in steps:
            for now in (now + wait, now + wait - back):  # noqa: B020
                spent += budget.spend(db, metric, period_start("day", now), 3)
            passed += wait
    assert spent <= 3 * (1 + passed // DAY + bool(passed % DAY))


@pytest.fixture
def db():
    with closing(sqlite3.connect(":memory:")) as db:
        for statement in budget.SCHEMA:
            db.execute(statement)
        yield db


def spend(db, day, wanted=3, hour=0, **edits):
    metric = registry_of(m=CAPPED | edits)["m"]
    start = period_start(metric.period, (20_000 + day) * DAY + hour * 3600)
    return budget.spend(db, metric, start, wanted)


def test_shortening_the_period_after_a_fall_of_the_clock_refills_nothing(db):
    assert [spend(db, 0), spend(db, -30), spend(db, -30, hour=12, period="hour")] == [3, 0, 0]
    assert spend(db, -28, period="hour") == 3


def test_a_far_fall_of_the_clock_after_a_lost_database_refills_nothing(db):
    budget.mark_lost(db, 20_000 * DAY)
    assert [spend(db, day) for day in (-9, -8, -7)] == [0, 0, 0]
    assert spend(db, 1) == 3


def test_many_falls_of_the_clock_do_not_make_the_device_forget_what_it_spent(db):
    assert sum(spend(db, -day, 1, max_reports=500) for day in range(1000)) == 500


def test_each_app_on_a_folder_has_its_own_budget_and_queue(run, fake):
    fake.answer = fake.fail
    run("aaa", CAPPED)
    fake.answer = fake.accept
    assert run("aa", registry=registry_of("other", m=CAPPED)).stats() == Stats(2, sent=2)
    assert len(fake.stored) == 1


def test_a_device_metric_sends_one_report_when_its_period_ends(run, start, fake, clock):
    with start(ONE_A_DAY) as client:
        for value in "ccc":
            client.record("m", value)
        assert client.flush(60)
    assert client.stats() == Stats(recorded=3, queued=1, over_budget=2)
    run("cc", ONE_A_DAY)
    assert not fake.requests

    clock.shift = DAY
    assert run("", ONE_A_DAY).stats() == Stats(recorded=1, sent=1)
    clock.shift = 0
    assert run("c", ONE_A_DAY).stats() == Stats(recorded=1, over_budget=1)
    assert fake.reports(client.metric) == [b"\2"]


def test_a_device_metric_draws_evenly_from_events_in_different_commits(start, fake, clock):
    """False-alarm rate: 1e-7. Drawing evenly from commits would fail with near certainty."""
    registry = registry_of(m=ONE_A_DAY, **{f"m{n}": ONE_A_DAY for n in range(599)})
    client = start(registry=registry)
    for events in ("a", "bcd", "ef"):
        for name in registry:
            for value in events:
                client.record(name, value)
        assert client.flush(60)
    clock.shift = DAY
    assert client.flush(60)
    drawn = Counter(batch.reports for batch in fake.stored.values())
    assert drawn.total() == 600
    assert stats.chisquare([drawn[bytes([slot])] for slot in range(6)]).pvalue > 1e-7
