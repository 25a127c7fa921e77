"""Unless a test gives a false-alarm rate, its counts are seeded and it cannot fail by chance."""

import os

import numpy as np
import pytest
from scipy import stats

from hushtally_analysis import estimate, versions
from hushtally_analysis.estimation import from_counts
from hushtally_analysis.intervals import detected, intervals, ranks
from hushtally_analysis.synthetic import numbered, trial_metric, zipf
from hushtally_store import counting
from tests.rigs.registries import LISTS, metric_of, reports_of
from tests.rigs.tallies import drawn, spread

every_mechanism = pytest.mark.parametrize("mechanism", LISTS)


def coverage(counted, events):
    decoded = versions.decode(counted, list(events))
    true = np.array([events.get(value, 0) for value in decoded.values]) / sum(events.values())
    low, high = intervals(decoded)
    return np.mean((low <= true) & (true <= high))


@pytest.mark.slow
@every_mechanism
@pytest.mark.parametrize(("epsilon", "reports"), [(0.5, 50_000), (2, 5000), (5, 20_000)])
def test_intervals_cover_94_to_98_percent(mechanism, epsilon, reports):
    values, generator = numbered(100), np.random.default_rng(1)
    metric, events = trial_metric(mechanism, values, epsilon), spread(values, zipf(100), reports)
    runs = [coverage([(metric, drawn(metric, events, generator))], events) for _ in range(60)]
    assert 0.94 <= np.mean(runs) <= 0.98


@pytest.mark.slow
@every_mechanism
def test_drawn_counts_have_the_law_of_real_reports(mechanism):
    """False-alarm rate: under 1e-6, from ten tests at 1e-7 each."""
    metric = metric_of(mechanism, "abcde", **({"cohorts": 2} if mechanism == "rappor" else {}))
    events, layout = {"a": 120, "b": 60, "c": 20}, metric.layout
    sent = [value for value, count in events.items() for _ in range(count)]
    real = [counting.count(layout, reports_of(metric, sent)) for _ in range(300)]
    made = [drawn(metric, events, np.random.default_rng(run)) for run in range(300)]
    raws = [
        [versions.decode([(metric, c)], "abcde").raw[:5] for c in each] for each in (real, made)
    ]
    assert stats.ttest_ind(*raws).pvalue.min() > 1e-7
    assert (
        min(stats.levene(a, b).pvalue for a, b in zip(*np.transpose(raws, (0, 2, 1)), strict=True))
        > 1e-7
    )


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "repeats"), [(1000, 8), (80, 100)])
def test_rappors_intervals_cover_when_devices_repeat_one_value(devices, repeats):
    """False-alarm rate: under 1e-6. Of 2,000 intervals 95% cover, give or take 0.55 points.
    Intervals that took reports as independent would cover at most 76%."""
    values, covered = numbered(100), []
    metric, events = trial_metric("rappor", values, 2), spread(values, zipf(100), devices)
    held = [value for value, count in events.items() for _ in range(count)]
    for _ in range(20):
        reports = reports_of(metric, held * repeats, [os.urandom(32) for _ in held] * repeats)
        covered.append(coverage([(metric, counting.count(metric.layout, reports))], events))
    assert np.mean(covered) > 0.92


def test_rappor_versions_with_the_same_permanent_noise_are_not_taken_as_independent():
    one, other = (metric_of("rappor", epsilon=e, lifetime_epsilon=4) for e in (3, 3.0001))
    counts = drawn(one, {"a": 5000}, np.random.default_rng(1))
    alone = versions.decode([(one, counts)], "ab").variance
    both = versions.decode([(one, counts), (other, counts)], "ab").variance
    assert both == pytest.approx(alone, rel=0.01)


@pytest.mark.slow
def test_intervals_cover_across_versions_whose_epsilons_and_shares_differ():
    values, generator = numbered(4), np.random.default_rng(1)
    parts = [
        (trial_metric("oue", values, 6), spread(values, [8, 1, 1, 1], 3000)),
        (trial_metric("rr", values, 4), spread(values, [1, 1, 1, 8], 9000)),
    ]
    events = {value: sum(part[value] for _, part in parts) for value in values}
    runs = [coverage([(m, drawn(m, e, generator)) for m, e in parts], events) for _ in range(1500)]
    assert 0.94 <= np.mean(runs) <= 0.97


@pytest.mark.parametrize(
    ("mechanism", "epsilon", "reports"), [("oue", 2, 200_000), ("rr", 12, 2000)]
)
def test_few_values_that_never_occurred_are_detected(mechanism, epsilon, reports):
    """In the second case a slot expects 0.01 stray counts, where the normal law would fail."""
    values, generator, false = numbered(2000), np.random.default_rng(1), []
    metric, events = (
        trial_metric(mechanism, values, epsilon),
        spread(values[:10], [1] * 10, reports),
    )
    for _ in range(200):
        found = detected(versions.decode([(metric, drawn(metric, events, generator))], ()))
        assert found[:10].all()
        false.append(found[10:].sum() / found.sum())
    assert np.mean(false) < 0.05


@pytest.mark.parametrize(
    ("size", "epsilon", "reports"),
    [(1000, 8, 600), (1000, 8, 1600), (100, 8, 450), (1, 12, 25_000)],
)
def test_intervals_cover_where_a_slot_expects_under_one_stray_count(size, epsilon, reports):
    values, generator = numbered(size), np.random.default_rng(1)
    metric, used = trial_metric("rr", values, epsilon), values[:10]
    events = spread(used, [1] * len(used), reports)
    runs = [coverage([(metric, drawn(metric, events, generator))], events) for _ in range(200)]
    assert np.mean(runs) >= 0.94


@every_mechanism
@pytest.mark.parametrize("reports", [1, 20, 100_000])
def test_no_interval_shrinks_to_a_point(mechanism, reports):
    values = numbered(300)
    metric, events = trial_metric(mechanism, values, 1), spread(values, zipf(300), reports)
    found = from_counts([(metric, drawn(metric, events, np.random.default_rng(1)))])
    assert min(each.high - each.low for each in found.estimates) > 1e-3


@pytest.mark.slow
def test_the_unexplained_interval_counts_the_noise_of_a_listed_version():
    values, generator = numbered(50), np.random.default_rng(1)
    parts = [(trial_metric("oue", values, 2), 200_000), (trial_metric("rappor", values, 2), 5000)]
    lows = [
        from_counts(
            [(m, drawn(m, spread(values, zipf(50), n), generator)) for m, n in parts]
        ).unexplained_low
        for _ in range(60)
    ]
    assert np.count_nonzero(lows) <= 7


def test_rappor_with_few_cohorts_says_what_it_cannot_see():
    metric = metric_of("rappor", cohorts=8)
    found = from_counts([(metric, drawn(metric, {"a": 50_000}, np.random.default_rng(1)))])
    assert any("under 16 cohorts" in each for each in found.warnings)


def test_ranks_are_open_where_intervals_overlap():
    best, worst = ranks(np.array([0.5, 0.2, 0.15, 0, 0]), np.array([0.6, 0.3, 0.25, 0.16, 0.1]))
    assert list(zip(best, worst, strict=True)) == [(1, 1), (2, 3), (2, 4), (3, 5), (4, 5)]


@every_mechanism
@pytest.mark.parametrize("epsilon", [2, 100])
def test_too_few_reports_gives_a_warning_and_enough_give_none(mechanism, epsilon):
    metric = metric_of(mechanism, epsilon=epsilon)
    assert any("Too few" in each for each in estimate(metric, reports_of(metric, "aaa")).warnings)
    counts = drawn(metric, {"a": 40_000, "b": 10_000}, np.random.default_rng(1))
    assert from_counts([(metric, counts)]).warnings == ()
