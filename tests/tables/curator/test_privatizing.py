import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hushtally import InputError
from hushtally_curator import privatize


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "scale"), [("a", 80), ("ab", 160)])
def test_the_noise_is_laplace_at_the_range_over_each_columns_epsilon(columns, scale):
    """False-alarm rate: under 1e-9. Each margin is over 6 standard errors."""
    frame = pd.DataFrame({"a": np.linspace(-20, 60, 20_000), "b": 0})
    found = privatize(frame, 1, ranges=dict.fromkeys(columns, (-20, 60)))
    noise = found.table["a"] - frame["a"]
    assert found.columns[0].scale == pytest.approx(scale)
    assert (
        noise.abs().mean()
        == pytest.approx(found.columns[0].error)
        == pytest.approx(scale, rel=0.05)
    )
    assert stats.kstest(noise, "laplace", (0, scale)).statistic < 0.025


@pytest.mark.parametrize("mechanism", ["laplace", "hybrid", "square_wave"])
def test_values_are_clamped_and_the_noisy_mean_is_unbiased(mechanism):
    """False-alarm rate: under 1e-9. The margin is over 6 standard errors."""
    frame = pd.DataFrame({"x": [2, 10**6, math.inf, -5] * 5000})
    found = privatize(frame, 2, ranges={"x": (0, 10)}, mechanism=mechanism)
    assert (found.table["x"].mean(), found.columns[0].outside) == (
        pytest.approx(5.5, abs=0.32),
        15_000,
    )


def test_the_outputs_that_can_occur_do_not_depend_on_the_value():
    cells = privatize(
        pd.DataFrame({"x": [0.1 + 0.2, 1 / 3, 99.99] * 300}), 1, ranges={"x": (0, 100)}
    )
    assert all(value == round(value) or abs(value) > 1000 for value in cells.table["x"])


def test_categories_are_kept_at_the_stated_rate_and_unlisted_ones_never_show():
    """False-alarm rate: under 1e-9. The margins are over 6 standard errors."""
    frame = pd.DataFrame({"x": pd.Categorical(["a"] * 20_000 + ["secret", None])})
    found = privatize(frame, 1, categories={"x": ["a", "b", "c"]})
    cells, (column,) = found.table["x"], found.columns
    assert (cells == "a").mean() == pytest.approx(math.e / (math.e + 2), abs=0.022)
    assert (set(cells.dropna()), cells.isna().tolist()[-2:]) == ({"a", "b", "c"}, [False, True])
    assert (column.outside, column.shares[0].estimate) == (1, pytest.approx(1, abs=0.06))
    assert "secret" not in repr(cells.dtype)


@given(st.floats(0.01, 30), st.integers(1, 7))
def test_the_columns_together_keep_within_the_stated_epsilon(epsilon, count):
    frame = pd.DataFrame({n: ["a"] for n in map(str, range(count))})
    found = privatize(frame, epsilon, categories={name: ["a", "b"] for name in frame})
    assert sum(Fraction(each.epsilon) for each in found.columns) <= found.epsilon <= epsilon


def test_the_rest_is_untouched():
    frame = pd.DataFrame({"x": [1.5, None, 3], "name": ["a", None, "c"]}, index=[7, 3, 3])
    before, found = frame.copy(), privatize(frame, 1, ranges={"X": (0, 5)})
    assert (frame.equals(before), found.table["name"].equals(frame["name"])) == (True, True)
    assert (found.table["x"].isna().tolist(), found.unprotected) == (
        [False, True, False],
        ("name", "(the index)"),
    )


@pytest.mark.parametrize(
    ("asked", "says"),
    [
        ({}, "with a range or with categories"),
        ({"ranges": {"x": (5, 5)}}, "must rise"),
        ({"ranges": {"x": (0, math.nan)}}, "within"),
        ({"ranges": {"y": (0, 5)}}, "'>80' is not a number"),
        ({"ranges": {"x": (0, 5)}, "categories": {"x": ["1", "2"]}}, "once"),
        ({"ranges": {"x": (0, 5)}, "mechanism": "oue"}, "not for numbers"),
        ({"categories": {"y": ["1"]}}, "at least two"),
        ({"categories": {"y": ["p", "q"]}}, "no cell has one"),
    ],
)
def test_a_wrong_request_says_why(asked, says):
    with pytest.raises(InputError, match=says):
        privatize(pd.DataFrame({"x": [1, 2], "y": ["1", ">80"]}), 1, **asked)


def test_the_result_holds_nothing_of_the_true_values():
    frame = pd.DataFrame(np.array([[23.5, 1], [45.5, 2]]), columns=["age", "h"])
    frame.attrs["mean"] = 34.5
    table = privatize(frame, 1, ranges={"age": (0, 100)}).table
    cells = table["h"].to_numpy()
    assert (23.5 in np.ravel(cells if cells.base is None else cells.base), table.attrs) == (
        False,
        {},
    )
    with pytest.raises(InputError, match="index"):
        privatize(frame.set_index("age", drop=False), 1, ranges={"age": (0, 100)})


def test_one_row_cannot_change_how_the_others_are_read():
    def mean(last):
        frame = pd.DataFrame({"x": ["1.500", last]})
        return privatize(frame, 1, ranges={"x": (0, 2000)}).columns[0].before.mean

    assert mean("2.5") == 2
    with pytest.raises(InputError, match="--decimal"):
        mean("2,5")


def test_categories_match_numbers_and_pass_over_marks_but_not_case():
    found = privatize(pd.DataFrame({"x": [0.5, 1.0, "NA"]}), 100, categories={"x": [0.5, 1.0]})
    assert (found.table["x"].tolist(), found.columns[0].outside) == ([0.5, 1.0, "NA"], 0)
    for listed, says in ((["yes", "No"], "only in case"), ("Yes,No", "a list")):
        with pytest.raises(InputError, match=says):
            privatize(pd.DataFrame({"x": ["Yes", "No"]}), 1, categories={"x": listed})
