"""Each result is checked by plain loops over the released table, as its reader would see it."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from hushtally import InputError
from hushtally_curator import Risk, anonymize, risk

QUASI = ["age", "town", "sex"]
TOWNS = {town: (town[0], "*") for town in ("a1", "a2", "a3", "b1", "b2", "c1")}


def people(size, seed=1, empty=0.0):
    dice = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": dice.integers(0, 90, size).astype(float),
            "town": dice.choice(list(TOWNS), size, p=[0.4, 0.2, 0.2, 0.1, 0.07, 0.03]),
            "sex": dice.choice(["f", "m"], size),
            "illness": dice.choice(["flu", "gout", "none"], size),
        }
    )
    frame["pay"] = frame["age"] // 10 + dice.integers(0, 5, size)
    return frame.mask(dice.random(frame.shape) < empty).assign(row=range(size))


def distance(part, whole):
    values = sorted(set(whole))
    gaps = [part.count(v) / len(part) - whole.count(v) / len(whole) for v in values]
    if isinstance(values[0], str):
        return sum(map(abs, gaps)) / 2
    return sum(map(abs, np.cumsum(gaps))) / max(len(values) - 1, 1)


def entropy(part):
    return math.exp(-sum(n / len(part) * math.log(n / len(part)) for n in Counter(part).values()))


def covers(label, value):
    if pd.isna(value):
        return label in ("", "*") or "(empty)" in label
    if isinstance(value, str):
        return label == "*" or value in label.strip("{}").split(", ")
    ends = [float(end) for end in label.removesuffix(" or (empty)").strip("[]").split(", ")]
    return ends[0] <= value <= ends[-1]


@pytest.mark.slow
@given(
    st.integers(5, 120),
    st.integers(0, 10**6),
    st.sampled_from([0, 0.15]),
    st.fixed_dictionaries(
        {"k": st.integers(1, 5), "sensitive": st.sampled_from(["illness", "pay"])},
        optional={
            "l": st.just(2),
            "t": st.sampled_from([0, 0.1, 0.3]),
            "max_suppressed": st.just(0.2),
        },
    ),
    st.booleans(),
)
def test_every_release_meets_its_demand_and_is_true(size, seed, empty, asked, strict):
    frame, secret = people(size, seed, empty), asked["sensitive"]
    assume(
        entropy(frame[secret].dropna().tolist() or [0]) > 2.01 and frame[QUASI].notna().any().all()
    )
    assume(entropy(frame[secret].astype(object).fillna(-1).tolist()) > 2.01)
    found = anonymize(frame, QUASI, entropy=strict and "l" in asked, **asked)
    table = found.table
    assert table["row"].is_unique
    assert (
        found.rows
        == len(table)
        == size - found.suppressed
        >= size * (1 - asked.get("max_suppressed", 0)) - 1e-9
    )
    true = frame.loc[table["row"]].reset_index(drop=True)
    assert table.drop(columns=QUASI).equals(true.drop(columns=QUASI))
    assert all(all(map(covers, table[name], true[name])) for name in QUASI)

    groups = [rows for _, rows in table.groupby(QUASI)]
    parts, whole = (
        [rows[secret].dropna().tolist() for rows in groups],
        table[secret].dropna().tolist(),
    )
    assert (found.classes, found.k) == (len(groups), min(map(len, groups)))
    assert found.k >= asked["k"]
    assert found.l == min(len(set(part)) for part in parts) >= asked.get("l", 0)
    worst = max(distance(part, whole) for part in parts if part)
    assert worst - 1e-8 <= found.t <= asked.get("t", 1) + 1e-8
    if not empty:
        assert (found.t, found.entropy_l) == pytest.approx(
            (worst, min(map(entropy, parts))), abs=1e-8
        )
    if strict and "l" in asked:
        assert min(map(entropy, parts)) >= 2 - 1e-9
    assert risk(table, QUASI, secret) == risk_part(found)


def risk_part(found):
    return Risk(**{name: getattr(found, name) for name in Risk.__dataclass_fields__})


@pytest.mark.parametrize("most", [0, 0.1])
def test_ncp_is_as_defined(most):
    frame = people(2000)
    found = anonymize(frame, QUASI, 40, max_suppressed=most)
    lost = 3 * found.suppressed
    for _, rows in found.table.groupby(QUASI):
        true = frame.loc[rows["row"]]
        kinds = sum(
            (n := true[name].nunique()) * (n > 1) / frame[name].nunique() for name in QUASI[1:]
        )
        lost += len(rows) * (np.ptp(true["age"]) / np.ptp(frame["age"]) + kinds)
    assert found.ncp == pytest.approx(lost / (3 * 2000))


def test_an_outlier_is_left_out_only_within_the_limit():
    frame = pd.DataFrame({"age": [30] * 99 + [110], "kind": pd.Categorical(["x"] * 99 + ["rare"])})
    assert anonymize(frame, ["age"], 5, max_suppressed=0.009).ncp == 1
    found = anonymize(frame, ["age"], 5, max_suppressed=0.01)
    assert (found.suppressed, found.ncp, set(found.table["age"])) == (1, 0.01, {"30"})
    assert list(found.table["kind"].cat.categories) == ["x"]


def test_a_hierarchy_gives_the_lowest_group_that_holds_the_class():
    frame = people(400, empty=0.02)
    table = anonymize(frame, QUASI, 12, hierarchies={"town": TOWNS}).table
    for (_, label, _), rows in table.groupby(QUASI):
        held = set(frame.loc[rows["row"], "town"].fillna(""))
        heads = {town[:1] for town in held}
        assert label == (min(held) if len(held) == 1 else min(heads) if len(heads) == 1 else "*")
    assert {"a1", "a", "*"} <= set(table["town"])


def test_rows_are_shuffled_anew_and_the_input_is_untouched():
    """False-alarm rate: 2 in 200 factorial."""
    frame = people(200).set_axis(range(500, 700))
    before, (one, other) = (
        frame.copy(),
        (anonymize(frame, QUASI, 3, drop=["pay"]) for _ in range(2)),
    )
    assert sorted(one.table["row"]) != one.table["row"].tolist() != other.table["row"].tolist()
    assert (list(one.table.index), "pay" in one.table) == (list(range(200)), False)
    assert frame.equals(before)
    assert "'row' differs in nearly every row" in one.warnings[0]


@pytest.mark.parametrize(
    ("cells", "options", "label"),
    [
        (["9", "10", "?"], {}, "[9, 10] or (empty)"),
        (["1,5", "10,25"], {}, "[1,5, 10,25]"),
        (["02139", "10001"], {"categorical": ["x"]}, "*"),
        (["2024-10-01", "2023-01-09"], {}, "[2023-01-09, 2024-10-01]"),
        (pd.to_datetime(["2024-10-01", "2023-01-09"]), {}, "[2023-01-09, 2024-10-01]"),
        ([1e308, -1e308], {}, "[-1e+308, 1e+308]"),
        ([None, None], {}, ""),
    ],
)
def test_a_columns_kind_is_found_from_its_cells(cells, options, label):
    found = anonymize(pd.DataFrame({"x": cells}), ["x"], len(cells), **options)
    assert (set(found.table["x"]), 0 <= found.ncp <= 1) == ({label}, True)


def test_an_empty_cell_does_not_count_toward_l():
    frame = pd.DataFrame({"age": [1, 1, 2, 2], "ill": ["yes", None, "yes", "no"]})
    assert (
        risk(frame, ["age"], "ill").l,
        anonymize(frame, ["age"], 2, sensitive="ill", l=2).k,
    ) == (1, 4)


@pytest.mark.parametrize("other", ["NA", "?", " ", "hiv", "HIV "])
def test_a_mark_or_a_respelling_does_not_count_toward_l(other):
    assert risk(pd.DataFrame({"age": 1, "ill": ["HIV", other]}), ["age"], "ill").l == 1


def test_ordered_t_holds_with_empty_cells_counted_as_a_value():
    own, rest = [None] * 30 + [0] * 49 + [1] * 21, [None] * 5000 + [0, 1] * 2500
    frame = pd.DataFrame({"age": [1] * 100 + [2] * 10_000, "pay": own + rest})
    counted = frame["pay"].fillna(2).tolist()
    assert risk(frame, ["age"], "pay").t >= distance(counted[:100], counted) > 0.21


@pytest.mark.parametrize("asked", [{"l": 2}, {"t": 0.3}])
def test_l_and_t_still_allow_the_cuts_that_meet_them(asked):
    frame = people(5000)
    frame["ill"] = np.where((frame["age"] < 35) & (frame["row"] % 3 == 0), "yes", "no")
    assert anonymize(frame, ["age"], 5, sensitive="ill", **asked).ncp < 0.45


def test_codes_that_are_one_number_stay_apart_and_an_odd_cell_is_named():
    codes = ["250.1", "250.10"] * 2
    assert sorted(anonymize(pd.DataFrame({"x": codes}), ["x"], 2).table["x"]) == sorted(codes)
    for odd in (["20", "21", "22", "80+"], ["04/16/1965", "05/01/1978"]):
        assert "sets of exact values" in anonymize(pd.DataFrame({"x": odd}), ["x"], 2).warnings[0]


def test_the_result_holds_nothing_of_what_it_replaced_or_left_out():
    frame = pd.DataFrame(np.array([[30.0, 1]] * 99 + [[111.0, 2]]), columns=["age", "h"])
    frame["kind"] = pd.Categorical(["x"] * 99 + ["rare"], ordered=True)
    frame.attrs["oldest"] = 111
    table = anonymize(frame, ["age"], 5, max_suppressed=0.01).table
    cells = table["h"].to_numpy()
    assert set(np.ravel(cells if cells.base is None else cells.base)) == {1}
    assert (table.attrs, list(table["kind"].cat.categories)) == ({}, ["x"])


def test_a_hierarchys_loss_is_that_of_the_group_shown():
    frame = pd.DataFrame({"x": ["a1", "a2", "a3", "a3", "b1", "b1"]})
    found = anonymize(frame, ["x"], 2, hierarchies={"x": {town: town[0] for town in TOWNS}})
    assert (Counter(found.table["x"]), found.ncp) == ({"a": 2, "a3": 2, "b1": 2}, 2 * 3 / 4 / 6)


def test_risk_counts_unique_rows_and_small_classes():
    found = risk(pd.DataFrame({"a": [1] * 6 + [2, 2, 3, None], "b": "x"}), ["a", "b"])
    assert (found.k, found.classes, found.unique_rows, found.rows_at_risk) == (1, 4, 2, 4)
    assert (found.highest_risk, found.average_risk, found.l) == (1, 0.4, None)


@pytest.mark.parametrize(
    ("asked", "says"),
    [
        ({"k": 101}, "only 100 rows"),
        ({"k": 0}, "k must be"),
        ({"sensitive": "illness", "l": 4}, "only 3 different values"),
        ({"sensitive": "illness", "l": 3, "entropy": True}, "so uneven"),
        ({"t": 0.2}, "Name one"),
        ({"entropy": True}, "Give l"),
        ({"sensitive": "age"}, "both"),
        ({"drop": ["sex"]}, "to be dropped"),
        ({"drop": ["rwo"]}, "Did you mean 'row'"),
        ({"hierarchies": {"town": {"a1": ["a"]}}}, "lacks 'a2' and 4 more"),
        ({"hierarchies": {"illness": TOWNS}}, "not a quasi-identifier"),
    ],
)
def test_an_impossible_demand_says_why(asked, says):
    with pytest.raises(InputError, match=says):
        anonymize(people(100), QUASI, **{"k": 2} | asked)
