import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest

from hushtally_analysis import plan
from hushtally_cli.main import build_parser
from hushtally_cli.table.files import items
from hushtally_core.errors import InputError
from hushtally_curator import anonymize
from hushtally_evaluation import advise, advise_from


@pytest.mark.parametrize(
    ("holders", "want", "columns", "method"),
    [
        (0, "statistics", 3, "local"),
        (0, "rows", 3, "local"),
        (1, "statistics", 3, "central"),
        (1, "model", 30, "central"),
        (4, "model", 30, "central"),
        (1, "rows", 14, "k-anonymity"),
        (1, "rows", 15, "central"),
    ],
)
def test_the_rule_of_thumb_gives_commands_that_parse(holders, want, columns, method):
    found = advise(holders, want, 100_000, columns)
    assert found.method == method
    assert all(build_parser().parse_args(shlex.split(each)[1:]).run for each in found.commands)


@pytest.mark.slow
def test_the_expected_errors_are_those_of_the_methods():
    """False-alarm rate: none, since it is seeded."""
    best = min(each.mae for each in plan(10, epsilon=0.5, reports=5000).mechanisms)
    assert advise(0, "statistics", 5000, 4, epsilon=2).error == pytest.approx(best, rel=0.01)
    rng = np.random.default_rng(1)
    for sites in (1, 9):
        noise = rng.laplace(0, 4 / 2, (20_000, sites)).sum(axis=1) / 5000
        expected = advise(sites, "statistics", 5000, 4, epsilon=2).error
        assert expected == pytest.approx(np.abs(noise).mean(), rel=0.03)
    rows = pd.DataFrame(rng.random((5000, 5)), columns=list("abcde"))
    lost = anonymize(rows, list("abcde"), 10).ncp
    assert advise(1, "rows", 5000, 5).error == pytest.approx(lost, rel=0.2)


def test_too_small_a_crowd_gets_a_warning():
    assert "drown" in advise(0, "statistics", 200, 10).warnings[-1]
    (only,) = advise(0, "statistics", 10**6, 1).warnings
    assert "every later report adds its ε" in only


def evaluation(tmp_path, **changed):
    keys = ("method", "parameter", "ncp", "auc", "query_error", "membership_auc")
    methods = [
        ("none", None, 0, 0.9, 0, 1),
        ("k-anonymity", 5, 0.1, 0.89, 0.05, 0.9),
        ("k-anonymity", 50, 0.3, 0.85, 0.1, 0.58),
        ("t-closeness", 0.2, 0.6, 0.7, 0.3, 0.54),
        ("central", 1, None, 0.87, 0.06, 0.5),
        ("central", 10, None, 0.89, 0.01, 0.51),
        ("local", 2, None, 0.51, 0.4, 0.5),
    ]
    found = {"file": "my rows.csv", "schema": "s.toml", "label": "y", "sensitive": "z", "rows": 9}
    found |= {"quasi": ["a", "b"], "methods": [dict(zip(keys, m, strict=True)) for m in methods]}
    for each in found["methods"]:
        each |= {"model_membership_auc": 0.52, "counts_membership_auc": each["membership_auc"]}
        each |= {"attribute_accuracy": 0.8, "attribute_baseline": 0.8 - 0.1 * (each["ncp"] == 0.1)}
    found |= {"person": None}
    found |= {"columns": list("abzy"), "categorical": list("bzy"), "undeclared": [], "source": None}
    (file := tmp_path / "e.json").write_text(json.dumps(found | changed))
    return file


def test_an_evaluation_gives_the_most_useful_method_within_both_limits(tmp_path):
    file = evaluation(tmp_path)
    assert (advise_from(file).parameter, advise_from(file).error) == (1, pytest.approx(0.03))
    assert (advise_from(file, epsilon=10).parameter, advise_from(file).warnings) == (10, ())
    assert advise_from(file, 1, "rows").parameter == 50
    strict = advise_from(file, 1, "rows", max_membership=0.5)
    assert (strict.method, "least leaky" in strict.warnings[0]) == ("t-closeness", True)
    assert "Little of use" in strict.warnings[-1]
    with pytest.raises(InputError, match="no local method"):
        advise_from(file, 0)
    file.write_text("[]")
    with pytest.raises(InputError, match="not an evaluation"):
        advise_from(file)


def test_advised_parts_of_epsilon_add_up_to_no_more_than_the_whole(tmp_path):
    central = advise_from(evaluation(tmp_path), 1, "statistics")
    assert (central.commands[0][-15:], "shared by 3" in central.reason) == ("--epsilon 0.333", True)
    assert 'copy s.toml to my rows.toml, and add source = "my rows.csv"' in central.reason
    assert "query 'my rows.toml' " in central.commands[0]
    local = advise_from(evaluation(tmp_path), 0, "model", epsilon=2)
    assert ("epsilon = 0.5 " in local.reason, "not rows" in local.warnings[-1]) == (True, True)


def test_advice_judges_by_the_attack_on_what_is_released(tmp_path):
    file = evaluation(tmp_path)
    assert "0.520, against 0.520" in advise_from(file, 1, "model").reason
    assert "0.500, against 1.000" in advise_from(file, 1, "statistics").reason
    assert "10% more" in advise_from(file, 1, "rows", max_membership=1).warnings[-1]


def test_rows_are_not_advised_where_a_person_can_have_several(tmp_path):
    with pytest.raises(InputError, match="one row for each person"):
        advise_from(evaluation(tmp_path, person="id"), 1, "rows")


def test_an_advised_release_drops_every_column_that_was_not_evaluated(tmp_path):
    others = ["-id", 'a "b", c']
    (command,) = advise_from(evaluation(tmp_path, undeclared=others), 1, "rows").commands
    args = build_parser().parse_args(shlex.split(command)[1:])
    assert (args.file.name, items(*args.drop), args.categorical) == ("my rows.csv", others, ["b,z"])


def test_the_command_asks_at_a_terminal_and_otherwise_names_the_flags(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", answers := io.StringIO("maybe\nrows\n20,000\n5\n"))
    refused = cli("advise", "--holders", 1)
    assert (refused.status, "--want, --people, --columns" in refused.err) == (2, True)
    answers.isatty = lambda: True
    assert "Use k-anonymity, k = 10." in cli("advise", "--holders", 1).out
