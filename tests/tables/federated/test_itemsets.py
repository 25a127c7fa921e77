import gzip
import math
from collections import Counter
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.sparse import csr_array

from hushtally_core.errors import HushtallyError, InputError
from hushtally_curator.noise import Additive
from hushtally_federated import Trial, find_itemsets
from hushtally_federated.baskets import BasketReader, Baskets
from hushtally_federated.itemsets import k_norm
from hushtally_federated.itemsets.search import consistent
from tests.rigs.sites import ITEMS, baskets, paid_site, write_baskets

STUDY = {"kind": "itemsets", "epsilon": 1.0}


def supports(found):
    return Counter(s for b in found for n in (1, 2, 3, 4) for s in combinations(sorted(b), n))


def test_with_little_noise_the_top_and_its_rules_are_exact(tmp_path):
    file, true = write_baskets(tmp_path / "b.txt", found := baskets(3000)), supports(found)
    result = find_itemsets(Trial(file, 3), ITEMS, epsilon=10_000, top=15)
    assert [each.support for each in result.itemsets] == [n for _, n in true.most_common(15)]
    assert all(true[each.items] == each.support for each in result.itemsets)
    assert max(len(each.items) for each in result.itemsets) == 3
    assert result.baskets == len(found)
    assert result.rules
    for rule in result.rules:
        confidence = true[tuple(sorted((*rule.given, rule.then)))] / true[rule.given]
        assert rule.confidence == pytest.approx(confidence, rel=1e-3)
        assert rule.lift == pytest.approx(confidence * len(found) / true[rule.then,], rel=1e-3)
    assert {len(s.items) for s in find_itemsets(file, ITEMS, epsilon=9, max_length=1).itemsets} == {
        1
    }


def test_baskets_that_all_hold_many_items_still_give_long_itemsets(tmp_path):
    rng = np.random.default_rng(1)
    found = [[*ITEMS[:4], *rng.choice(ITEMS[4:], 12, replace=False)] for _ in range(500)]
    file = write_baskets(tmp_path / "b.txt", found)
    result = find_itemsets(Trial(file, 2), ITEMS, epsilon=10_000, top=15)
    assert {each.support for each in result.itemsets} == {500}


@pytest.mark.slow
def test_the_intervals_cover():
    """False-alarm rate: under 1e-6. It takes 12 misses in 40 runs, where 2 are expected."""
    true = supports(found := baskets(4000))
    table = pd.DataFrame({"item": found}).explode("item").reset_index(names="basket")
    options = {"epsilon": 1, "top": 1, "basket": "basket", "item": "item"}
    firsts = [find_itemsets(Trial(table, 4), ITEMS, **options).itemsets[0] for _ in range(40)]
    assert sum(each.low <= true[each.items] <= each.high for each in firsts) > 28
    assert all(each.high - each.low < 60 for each in firsts)


@pytest.mark.slow
def test_the_cubes_noise_has_the_law_that_gives_epsilon():
    """The density is e^(-ε max|z|) just where that maximum is Gamma(d), and the point is even on
    its shell. False-alarm rate: 3e-7.
    """
    draws = np.array(
        [k_norm.noisy_supports(np.array([7, 2]), 9, Fraction(1, 2)) for _ in range(2500)]
    )
    noise = np.column_stack([draws[:, 0] - 9, 2 * draws[:, 1:] - draws[:, :1] - [5, -5]])
    largest = np.abs(noise).max(axis=1)
    assert stats.kstest(largest, stats.gamma(3, scale=2).cdf).pvalue > 1e-7
    assert stats.kstest(largest, stats.gamma(3, scale=1.7).cdf).pvalue < 1e-7
    inner = (noise / largest[:, None])[np.abs(noise) < largest[:, None]]
    assert stats.kstest(inner, stats.uniform(-1, 2).cdf).pvalue > 1e-7
    assert draws[:, 1].std() == pytest.approx(k_norm.deviation(2, 0.5), rel=0.12)


def test_the_radius_is_exact_on_a_coarse_lattice(monkeypatch):
    """On such a lattice, accepting every proposal would be far off. False-alarm rate: 1e-7.

    NumPy stands in for OpenDP's slower discrete Laplace, which the test above exercises.
    """
    rng = np.random.default_rng()

    def discrete_laplace(_, ticks):
        return np.subtract(*rng.geometric(1 - math.exp(-1), (2, len(ticks)))).tolist()

    monkeypatch.setattr(Additive, "in_ticks", discrete_laplace)
    seen = np.bincount([min(k_norm._radius(2, Fraction(1)), 6) for _ in range(1500)], minlength=7)
    chances = np.array([(2 * r + 1) ** 2 * math.exp(-r) for r in range(100)])
    expected = np.append(chances[:6], chances[6:].sum()) / chances.sum() * 1500
    assert stats.chisquare(seen, expected).pvalue > 1e-7


@given(
    st.lists(st.sets(st.integers(0, 5)), min_size=1, max_size=6),
    st.lists(
        st.lists(st.integers(0, 5), min_size=1, max_size=3),
        min_size=1,
        max_size=12,
        unique_by=frozenset,
    ),
    st.integers(1, 4),
)
@pytest.mark.slow
def test_one_basket_moves_no_answer_by_more_than_its_noise_allows(found, itemsets, cap):
    held = csr_array(np.array([[item in b for item in range(6)] for b in found], np.int32))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Additive, "in_ticks", lambda _, ticks: ticks.tolist())
        patch.setattr(k_norm, "_radius", lambda *_: 0)
        for ask, bound in (("sizes", 1), ("capped", cap), ("whole", None)):
            question = {"ask": ask, "itemsets": itemsets, "cap": cap, "parts": 1}
            with_it, without = (
                paid_site(Baskets("", each), STUDY).answer(question) for each in (held, held[1:])
            )
            moved = with_it - without
            assert np.abs(moved).sum() <= bound + 1e-9 if bound else set(moved) <= {0, 1}


@pytest.mark.parametrize("itemsets", [[[1], [1]], [[0.1], [0.2]], [[-1]], [[3]]])
def test_a_site_refuses_itemsets_that_repeat_or_are_not_listed(itemsets):
    site = paid_site(Baskets("", csr_array(np.ones((2, 3), int))), STUDY)
    with pytest.raises(HushtallyError, match=r"twice|place must be"):
        site.answer({"ask": "whole", "itemsets": itemsets, "parts": 1})


def test_capped_noise_grows_with_the_cap():
    """False-alarm rate: under 1e-9. The margin is over 6 standard errors."""
    site = paid_site(Baskets("", csr_array((0, 4000), dtype=np.int32)), STUDY)
    noise = site.answer(
        {"ask": "capped", "itemsets": [[n] for n in range(4000)], "cap": 3, "parts": 5000}
    )
    assert np.abs(noise).mean() == pytest.approx(6, rel=0.1)


@pytest.mark.parametrize("parts", [4001, 0, -5, 0.5, True])
def test_a_site_answers_no_more_than_was_paid_for(parts):
    site = paid_site(Baskets("", csr_array([[1]])), STUDY)
    site.answer(question := {"ask": "sizes", "itemsets": [[0]], "parts": 6000})
    with pytest.raises(HushtallyError, match="more than was paid"):
        site.answer(question | {"parts": parts})


@given(st.lists(st.floats(0, 100), min_size=7, max_size=7))
def test_consistent_supports_are_the_nearest(noisy):
    keys = [key for n in (1, 2, 3) for key in combinations(range(3), n)]
    fitted = consistent(dict(zip(keys, noisy, strict=True)))
    pairs = [(a, b) for a in range(7) for b in range(7) if set(keys[a]) < set(keys[b])]
    assert all(fitted[keys[a]] >= fitted[keys[b]] for a, b in pairs)
    edges = np.array([np.eye(7)[a] - np.eye(7)[b] for a, b in pairs]).T
    nearest = noisy + edges @ optimize.nnls(edges, -np.array(noisy))[0]
    assert list(fitted.values()) == pytest.approx(nearest, abs=1e-3)


@pytest.mark.parametrize(
    "data",
    [
        "tea,café,tea\n\nsoy milk\nsoy milk,tea\n".encode(),
        "tea; café;;\r\nsoy milk;;\r\n;;\r\nsoy milk;tea;\r\n".encode("cp1252"),
        "tea\tcafe\u0301\nsoy milk\nsoy milk\ttea".encode("utf-16"),
        gzip.compress('tea café\n"soy milk"\n"soy milk" tea\n'.encode("utf-8-sig"), mtime=0),
    ],
)
def test_baskets_read_alike_however_they_were_saved(tmp_path, data):
    (tmp_path / "b").write_bytes(data)
    held = BasketReader(["tea", "soy milk", "café"], None, None)(tmp_path / "b", None).held
    assert held.toarray().tolist() == [[1, 0, 1], [0, 1, 0], [0, 1, 1]]


def test_a_table_of_items_is_grouped_by_basket_and_is_refused_without_its_flags(tmp_path):
    frame = pd.DataFrame({"who": ["a", "b", "a", "", "a"], "what": ["x", "y", "y", "x", "x"]})
    frame.to_csv(file := tmp_path / "b.csv", index=False)
    assert BasketReader(["x", "y"], "who", "what")(file, None).held.toarray().tolist() == [
        [1, 1],
        [0, 1],
    ]
    with pytest.raises(InputError, match="--basket and --item"):
        BasketReader(["x", "y"], None, None)(file, None)


def test_the_command_keeps_true_counts_out_of_its_result(cli, tmp_path):
    write_baskets(tmp_path / "b.txt", [[ITEMS[0], "secret"]] * 777)
    done = cli("sites", "itemsets", "b.txt", "--items", "items.txt", "--epsilon", 1, "--top", 2)
    assert "777 items, such as 'secret'," in done.err
    assert "secret" not in done.out
    found = cli.json("sites", "itemsets", "b.txt", "--items", "items.txt", "--epsilon", 1)
    assert (found["itemsets"][0]["items"], found["epsilon"]) == ([ITEMS[0]], 1)
    assert found["paid"] == [{"name": "b.txt", "remaining": 8}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7,tea\n7,milk\n8,tea\n9,tea\n", "--basket and --item"),
        ("tea;7\nmilk;7\ntea;8\n", "--basket and --item"),
        ("tea,milk\n1,0\n0,1\n", "a column for each"),
        ("Tea,Milk\ntea\n", "only in case"),
        ("coffee\n", "none of its items"),
    ],
)
def test_a_file_that_would_be_misread_is_refused_before_it_pays(tmp_path, text, cause):
    (tmp_path / "b.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        find_itemsets("b.txt", ["tea", "milk"], epsilon=1)
    assert not list(tmp_path.glob("*.hushtally"))


@pytest.mark.parametrize("text", ["jam,ham\ntea,milk\nmilk\n", "1\tjam\n2\ttea,milk\n3\tmilk\n"])
def test_unlisted_items_and_ids_of_whole_baskets_are_left_out(tmp_path, text):
    (tmp_path / "b").write_text(text)
    held = BasketReader(["tea", "milk"], None, None)(tmp_path / "b", None).held
    assert held.toarray().tolist() == [[0, 0], [1, 1], [1, 0]]
