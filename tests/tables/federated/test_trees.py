import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushtally_core.errors import InputError
from hushtally_federated import Trial, grow_tree, load_model
from hushtally_federated.models import auc_of
from hushtally_federated.trees import responder
from hushtally_federated.trees.fitting import best_tree, margin_of
from hushtally_federated.trees.splits import Split
from hushtally_federated.trees.tree import Leaf
from tests.rigs.sites import paid_site, rows_of, wards, write_schema, write_sites

STUDY = {"kind": "tree", "epsilon": 1.0, "label": "ill"}
FLAGS = ("--schema", "columns.toml", "--label", "ill", "--out", "tree.json")


@pytest.mark.parametrize("trial", [{"split": 1}, {"split": 4}, {"split": 3, "dirichlet": 5}])
def test_with_little_noise_the_planted_rule_is_found(tmp_path, trial):
    sites, schema = Trial(wards(6000), **trial), write_schema(tmp_path)
    found = grow_tree(sites, schema, "ill", epsilon=1000, depth=2, test=wards(1000, 2))
    assert (found.accuracy, found.auc) == (1, 1)
    (well,) = (rule for rule in found.rules if rule.prediction == "no")
    assert set(well.conditions) == {"age ≤ 60", "ward is not c"}
    assert sum(rule.rows for rule in found.rules) == pytest.approx(6000, abs=2)


@pytest.mark.slow
def test_a_small_table_gives_a_useful_tree(tmp_path):
    """False-alarm rate: under 1e-9. The mean is 0.9, with a standard error near 0.015."""
    schema, test = write_schema(tmp_path), wards(500, 99)
    found = [
        grow_tree(Trial(wards(150, n)), schema, "ill", epsilon=0.9, test=test) for n in range(40)
    ]
    assert np.mean([each.accuracy for each in found]) > 0.75


@given(st.lists(st.lists(st.integers(0, 50), min_size=3, max_size=3), min_size=1), st.data())
def test_a_new_row_raises_each_loss_by_between_0_and_1(counts, data):
    before, after = np.array(counts), np.array(counts)
    after[data.draw(st.integers(0, len(counts) - 1)), data.draw(st.integers(0, 2))] += 1
    for loss in responder._LOSSES.values():
        assert -1e-9 <= loss(after) - loss(before) <= 1 + 1e-9


def test_counts_get_laplace_noise_of_their_share(tmp_path):
    """False-alarm rate: under 1e-9. The margin is over 6 standard errors."""
    site = paid_site(rows_of(wards(0), write_schema(tmp_path)), STUDY)
    noise = site.answer({"ask": "count", "splits": list(range(10)), "parts": 2500})
    assert (len(noise), np.abs(noise).mean()) == (2048, pytest.approx(4, rel=0.15))


@pytest.mark.slow
def test_a_choice_is_no_sharper_than_its_epsilon_allows(tmp_path):
    """Against no rows, where all 23 splits are alike, two rows can favour one by e^2ε at most.
    Here 5 splits part them, so they get 5/23 × e^0.5 = 36% at most. False-alarm rate: 1e-9.
    """
    two = pd.DataFrame({"age": [10, 35], "ward": "a", "ill": ["no", "yes"]})
    rows, question = rows_of(two, write_schema(tmp_path)), {"ask": "choose", "splits": []}
    site = paid_site(rows, STUDY | {"epsilon": 250.0})
    picks = [site.answer(question | {"loss": "errors", "parts": 10})[0] for _ in range(1000)]
    assert 0.17 < np.isin(picks, range(2, 7)).mean() < 0.36


def test_no_rule_rests_on_noise_alone_or_cannot_be_met():
    splits = [Split(0, 10.0), Split(0, 50.0)]
    table = np.array([[[500, 0], [0, 90]], [[500, 0], [500, 0]]], float)  # ≤ 10 and yet > 50
    assert all(leaf.chances[0] > 0.5 for leaf in leaves(best_tree(table, splits, 2, 0.1)))
    assert isinstance(best_tree(np.array([[1000.0, 0], [-3, 6]]), splits[:1], 1, 10), Leaf)


@pytest.mark.slow
def test_a_leaf_that_was_picked_for_its_lucky_noise_is_still_within_its_margin():
    """Seeded. There are no rows in half of the table, and 40 in each other cell."""
    draw, splits, missed = np.random.default_rng(0), [Split(n, 0.5, ()) for n in range(6)], []
    true = np.zeros([2] * 7)
    true[1] = 40
    for _ in range(60):
        noisy = true + draw.laplace(0, 40, true.shape)
        waiting = [(best_tree(noisy, splits, 3, 40 * 2**0.5), {})]
        for node, answers in waiting:
            if isinstance(node, Leaf):
                rows = true[tuple(answers.get(n, slice(None)) for n in range(6))].sum()
                missed.append(abs(node.rows - rows) / margin_of(noisy, len(answers), 40 * 2**0.5))
            else:
                sides = enumerate((node.no, node.yes))
                waiting += [(each, answers | {node.split.column: side}) for side, each in sides]
    assert np.mean(np.array(missed) > 1) < 0.05 < np.mean(np.array(missed) > 0.5)


def leaves(node):
    return [node] if isinstance(node, Leaf) else [*leaves(node.no), *leaves(node.yes)]


@pytest.mark.slow
def test_the_commands_print_rules_and_predict_alike(cli, tmp_path):
    files = write_sites(tmp_path)
    done = cli("sites", "tree", *files, *FLAGS, "--epsilon", 40, "--depth", 2)
    assert "if age > 60" in done.out
    assert "ε = 40 covers one row, against everyone outside its site" in done.out
    grown = cli.json("sites", "tree", *files, *FLAGS, "--epsilon", 0.01, "--test", "test.csv")
    scored = cli.json("sites", "predict", "tree.json", "test.csv", "--test", "test.csv")
    assert [scored[key] for key in ("epsilon", "accuracy", "auc")] == [
        grown[key] for key in ("epsilon", "accuracy", "auc")
    ]
    right = [each["prediction"] for each in scored["predictions"]] == pd.read_csv("test.csv").ill
    assert right.mean() == grown["accuracy"]


def test_an_empty_or_unlisted_cell_takes_the_second_branch(tmp_path):
    model = grow_tree(
        Trial(wards(3000)), write_schema(tmp_path), "ill", epsilon=1000, depth=2
    ).model
    odd = pd.DataFrame({"age": [None, 1e9, 20], "ward": ["c", "z", None]}, index=[7, 8, 9])
    assert model.predict(odd).prediction.to_dict() == {7: "yes", 8: "yes", 9: "no"}


@pytest.mark.slow
def test_a_class_that_looks_like_a_formula_stays_text(cli, tmp_path):
    text = write_schema(tmp_path).read_text().replace('"yes"', '"=1,2"')
    (tmp_path / "columns.toml").write_text(text)
    wards(500).replace("yes", "=1,2").to_csv("a.csv", index=False)
    cli("sites", "tree", "a.csv", *FLAGS, "--epsilon", 50)
    out = cli("sites", "predict", "tree.json", "a.csv", "--id", "id", "--format", "csv").out
    assert out.startswith('"id","prediction","p_no","p_=1,2"\n')
    assert ',"\'=1,2",' in out


@pytest.mark.parametrize(
    "damage",
    [
        lambda kept: [],
        lambda kept: kept | {"root": {"column": 9, "above": 1, "yes": {}, "no": {}}},
        lambda kept: kept | {"root": {"rows": 1, "chances": [1]}},
        lambda kept: kept | {"promise": {}},
    ],
)
def test_a_damaged_model_is_refused(tmp_path, damage):
    grow_tree(Trial(wards(99)), write_schema(tmp_path), "ill", epsilon=1).model.save("m.json")
    file = tmp_path / "m.json"
    file.write_text(json.dumps(damage(json.loads(file.read_text()))))
    with pytest.raises(InputError, match="not a model"):
        load_model(file)


@given(st.lists(st.integers(0, 3), min_size=1), st.lists(st.integers(0, 3), min_size=1))
def test_auc_is_the_chance_that_a_true_case_wins(true, false):
    truth = np.arange(len(true) + len(false)) < len(true)
    wins = np.mean([(a > b) + (a == b) / 2 for a in true for b in false])
    assert auc_of(np.array(true + false, float), truth) == pytest.approx(wins)
