import pytest

from hushtally_analysis.results import Estimate, Result
from hushtally_cli.answers.shares import show_estimate


@pytest.mark.parametrize(
    ("low", "detected", "explained"),
    [(0.001, False, True), (0, False, False), (0.001, True, False)],
)
def test_an_undetected_share_whose_interval_misses_zero_is_explained(low, detected, explained):
    estimates = (Estimate("rare", 0.01, 0.01, low, 0.02, detected, 1, 1),)
    result = Result(app="app", metric="m", reports=9, epsilon=2, versions=(), estimates=estimates)
    assert ("by luck" in show_estimate(result, None)[-1]) == explained
