"""Counts here are seeded, so no test can fail by chance."""

import numpy as np
import pytest

from hushtally import InputError
from hushtally_analysis.estimation import from_counts
from hushtally_analysis.synthetic import numbered, zipf
from tests.rigs.registries import metric_of
from tests.rigs.tallies import drawn, spread

CANDIDATES = numbered(10_000)


def decoded(candidates, events, seed=1, **settings):
    metric = metric_of("rappor", candidates, **settings)
    return from_counts([(metric, drawn(metric, events, np.random.default_rng(seed)))])


@pytest.mark.slow
def test_ten_thousand_candidates_which_is_more_than_the_tally_has_cells():
    true, false = spread(CANDIDATES[::500], np.ones(20), 400_000), 0
    events = true | spread([f"unlisted-{n}" for n in range(1000)], np.ones(1000), 100_000)
    for seed in range(4):
        result = decoded(CANDIDATES, events, seed)
        found = {each.value for each in result.estimates if each.detected}
        assert {each.value for each in result.estimates[:20]} == set(true) <= found
        false += len(found) - 20
        covered = [e.low <= events.get(e.value, 0) / 500_000 <= e.high for e in result.estimates]
        assert 0.94 <= np.mean(covered) <= 0.98
        assert result.unexplained == pytest.approx(0.2, abs=0.04)
        assert result.warnings == ()
    assert false <= 4


@pytest.mark.parametrize("count", [100, 3000])
def test_a_common_string_that_is_not_listed_is_reported_and_not_given_to_candidates(count):
    events = spread(CANDIDATES[:20], zipf(20), 2_800_000) | {"unlisted": 1_200_000}
    result = decoded(CANDIDATES[:count], events)
    assert result.unexplained == pytest.approx(0.3, abs=0.02)
    assert 0.1 < result.unexplained_low < 0.3 < result.unexplained_high < 0.5
    assert 20 <= sum(each.detected for each in result.estimates) <= 21
    assert "not among the candidates" in result.warnings[0]


@pytest.mark.parametrize("epsilon", [2, 40])
def test_a_complete_list_leaves_little_unexplained(epsilon):
    result = decoded(CANDIDATES[:100], spread(CANDIDATES[:100], zipf(100), 10**6), epsilon=epsilon)
    assert result.unexplained < 0.03
    assert result.warnings == ()


def test_where_no_candidate_occurs_none_is_found():
    result = decoded(CANDIDATES[:2000], {f"unlisted-{n}": 200 for n in range(1000)})
    assert not any(each.detected for each in result.estimates)
    assert "the wrong candidates" in result.warnings[0]


def test_in_a_long_list_a_candidate_with_a_twin_is_not_claimed():
    result = decoded(CANDIDATES[:2000], {CANDIDATES[0]: 100_000}, bits=16, cohorts=1)
    assert not any(each.detected for each in result.estimates)
    assert "cannot be told apart" in result.warnings[0]


def test_too_many_candidates_for_the_cohorts_are_refused():
    with pytest.raises(InputError, match="Give fewer with --candidates"):
        decoded(CANDIDATES, {"a": 100_000}, cohorts=4096)
