import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest

from hushtally import HushtallyError, InputError
from hushtally_curator import BudgetError, Dataset, RateError
from hushtally_curator.budget import ledger
from hushtally_curator.queries import execution
from tests.rigs.datasets import patients, values, write_dataset
from tests.rigs.network import eventually


def over(age):
    return f"SELECT COUNT(*) FROM data WHERE age > {age}"


@pytest.fixture
def path(tmp_path):
    analysts = {"ann": {"epsilon": 0.3, "queries_per_hour": 5}, "bob": {"epsilon": 9}}
    return write_dataset(tmp_path, patients(200), epsilon=1, delta=1e-6, analysts=analysts)


def test_ten_tenths_spend_exactly_the_budget_and_repeats_stay_free(path):
    with Dataset(path) as dataset:
        answers = [dataset.query(over(n), 0.1, mechanism="gaussian") for n in range(10)]
        assert (answers[0].delta, answers[-1].remaining, answers[-1].remaining_delta) == (
            1e-7,
            0,
            0,
        )
        with pytest.raises(BudgetError, match="Nothing was spent"):
            dataset.query(over(10), 0.0001)
    again = Dataset(path).query(over(3), 0.1, mechanism="gaussian")
    assert (again.cached, again.rows) == (True, answers[3].rows)
    outcomes = [entry.outcome for entry in Dataset(path).budget().log]
    assert outcomes == ["refreshed", *["answered"] * 10, "refused", "repeated"]


def test_delta_runs_out_too(path):
    with pytest.raises(BudgetError, match="δ = 1e-05"):
        Dataset(path).query(over(1), 0.1, mechanism="gaussian", delta=1e-5)


def test_an_analyst_is_held_to_their_allowance_the_total_and_their_rate(path, clock):
    with Dataset(path, clock=clock) as dataset:
        assert dataset.query(over(1), 0.25, analyst="ann").remaining == 0.05
        with pytest.raises(BudgetError):
            dataset.query(over(2), 0.1, analyst="ann")
        assert dataset.query(over(2), 0.74, analyst="bob").remaining == 0.01
        for _ in range(3):
            assert dataset.query(over(1), 0.25, analyst="ann").remaining == 0.01
        with pytest.raises(RateError):
            dataset.query(over(3), 0.01, analyst="ann")
        clock.shift += 3601
        assert dataset.query(over(3), 0.01, analyst="ann").remaining == 0
        assert {entry.analyst for entry in dataset.budget("ann").log} == {"ann"}
        with pytest.raises(InputError, match=r"no \[analysts"):
            dataset.query(over(1), 0.1, analyst="eve")


def test_an_answer_that_cannot_be_charged_is_not_shown(path, monkeypatch):
    dataset, real = Dataset(path), execution.noisy_answers

    def overtaken(*arguments):
        monkeypatch.undo()
        Dataset(path).query(over(2), 1)
        return real(*arguments)

    monkeypatch.setattr(execution, "noisy_answers", overtaken)
    with pytest.raises(BudgetError):
        dataset.query(over(1), 1)
    assert dataset.budget().spent == 1


def test_a_link_shares_the_budget_and_a_lost_or_later_ledger_answers_nothing(path, tmp_path):
    Dataset(path).query(over(1), 1)
    (tmp_path / "link.toml").symlink_to(path)
    assert Dataset(tmp_path / "link.toml").budget().remaining == 0
    file = tmp_path / "rows.hushtally" / "ledger.db"
    with closing(sqlite3.connect(file)) as db:
        db.execute(f"PRAGMA user_version = {ledger.FORMAT + 1}")
    for spoil, says in (
        (bool, "Upgrade"),
        (lambda: file.write_text("x" * 999), "cannot be used"),
        (file.unlink, "is gone"),
    ):
        spoil()
        with pytest.raises(HushtallyError, match=says):
            Dataset(path).query(over(2), 1)


def test_explain_is_free_and_error_finds_the_least_epsilon(path, tmp_path):
    dataset, mean = Dataset(path), "SELECT AVG(age) FROM data"
    shutil.move(tmp_path / "rows.csv", tmp_path / "away.csv")  # so it cannot be reading rows
    assert dataset.explain(over(1), error=20).epsilon == 0.05
    assert dataset.explain(mean, 1).values[0].error is None
    with pytest.raises(InputError, match="First pay"):
        dataset.query(mean, error=1)
    shutil.move(tmp_path / "away.csv", tmp_path / "rows.csv")
    write_dataset(tmp_path)
    (count,) = values(dataset.query("SELECT COUNT(*) FROM data", 10))[()]
    told = dataset.explain(mean, error=2)
    assert (told.rows_per_group, told.values[0].error) == (count, pytest.approx(2, rel=1e-3))
    assert dataset.query(mean, error=2).epsilon == told.epsilon
    assert dataset.query(mean, told.epsilon).cached
    dataset.query("SELECT COUNT(*) FROM data", 0.1)  # a worse count changes nothing
    assert dataset.explain(mean, error=2).rows_per_group == count
    dataset.query("SELECT COUNT(*) FROM data", 20)
    assert dataset.explain(mean, error=2).rows_per_group != count
    assert dataset.query(mean, error=2).cached
    dataset.refresh()
    assert dataset.explain(mean, 1).rows_per_group is None


def test_an_analyst_never_sees_why_the_table_cannot_be_read(path, tmp_path):
    with (tmp_path / "rows.csv").open("a") as rows:
        rows.write("Note: private,,,,\n")
    with pytest.raises(HushtallyError, match=r"^The table cannot be read"):
        Dataset(path).query(over(1), 0.1, analyst="ann")
    with pytest.raises(InputError, match="private"):
        Dataset(path).query(over(1), 0.1)


def test_a_query_counts_toward_the_rate_before_it_runs(path, monkeypatch):
    monkeypatch.setattr(execution, "exact_figures", lambda *_: 1 / 0)
    for expected in [ZeroDivisionError] * 5 + [RateError]:
        with pytest.raises(expected):
            Dataset(path).query(over(1), 0.1, analyst="ann")


RACERS = """
import json, os, sys, time
from hushtally_curator import BudgetError, Dataset
for racer in range(20):
    if os.fork():
        continue
    os.write(1, b"%d\\n" % os.getpid())
    os.read(0, 1)
    dataset = Dataset(sys.argv[1])
    for turn in range(8):  # half of the racers ask the same questions
        sql = f"SELECT COUNT(*) FROM data WHERE age > {turn + 100 * racer * (racer % 2)}"
        try:
            value = dataset.query(sql, 0.025).rows[0].values[0].value
        except BudgetError:
            continue
        os.write(1, json.dumps([sql, value]).encode() + b"\\n")
    os._exit(0)
for _ in range(20):
    os.wait()
"""


@pytest.mark.slow
def test_twenty_processes_racing_and_dying_never_overspend(path, tmp_path):
    Dataset(path).refresh()
    command = [sys.executable, "-W", "ignore", "-c", RACERS, path]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        racers = [int(run.stdout.readline()) for _ in range(20)]
        run.stdin.close()
        for number, victim in enumerate(random.sample(racers, 7)):
            eventually(lambda paid=number: Dataset(path).budget().spent >= 0.05 * paid)
            time.sleep(random.random() / 100)
            with suppress(ProcessLookupError):
                os.kill(victim, 9)
        shown = {tuple(json.loads(line)) for line in run.stdout}
        assert run.stderr.read() == b""
    budget = Dataset(path).budget()
    paid = [entry.question for entry in budget.log if entry.outcome == "answered"]
    assert budget.spent == len(paid) / 40 <= 1
    assert len(set(paid)) == len(paid) >= 32
    # Every answer that was seen was paid for, and no question got two different ones.
    assert {sql for sql, _ in shown} <= set(paid)
    assert len({sql for sql, _ in shown}) == len(shown)


def test_naming_a_person_after_rows_were_paid_for_is_warned_of(cli, tmp_path):
    dataset = Dataset(path := write_dataset(tmp_path, patients(50)))
    write_dataset(tmp_path, person="id", max_rows=2)
    assert dataset.budget().warnings == ()
    write_dataset(tmp_path)
    dataset.query("SELECT COUNT(*) FROM data", 0.5)
    assert (dataset.budget().warnings, dataset.refresh().warnings) == ((), ())
    write_dataset(tmp_path, person="id", max_rows=2)
    assert (
        "0.5 covered each row, and more would cover each 'id'" in cli("table", "refresh", path).err
    )
    (mixed,) = dataset.query("SELECT COUNT(*) FROM data", 2).warnings
    assert mixed in cli("table", "query", path, "SELECT COUNT(*) FROM data", "--epsilon", 2).err
    assert "each row, and 2 covered each 'id'" in cli("table", "budget", path).err
