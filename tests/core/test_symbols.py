"""The mechanisms that report one symbol: their exact laws, and the values that they take."""

import decimal
import itertools
import math
import sys
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hushtally_analysis.decoders import decoder_of
from hushtally_analysis.decoders.plane_sums import plane_of, plane_sums
from hushtally_core.mechanisms.discover import UNFIT
from hushtally_core.mechanisms.geometry import Geometry
from hushtally_core.mechanisms.numbers import WHOLE
from hushtally_core.mechanisms.staircase import Staircase
from hushtally_core.mechanisms.thresholds import SCALE
from hushtally_store import counting
from tests.rigs.registries import NUMBERS, metric_of, reports_of

spaces = pytest.mark.parametrize("space", [(2, 2), (2, 5), (3, 4), (5, 3), (11, 2), (7, 3)])


def fits(hits, odds):
    """A false alarm has a chance of about 1e-9. Rare symbols are pooled."""
    expected = odds * hits.sum()
    group = np.where(expected < 20, 0, 1 + np.arange(len(odds)))
    seen, due = (np.bincount(group, each) for each in (hits, expected))
    return stats.chisquare(seen[due > 0], due[due > 0]).pvalue > 1e-9


@given(st.floats(0.001, 100), st.integers(1, 5000), st.integers(1, 5000))
def test_a_staircase_uses_every_draw_and_keeps_to_epsilon(epsilon, favoured, more):
    if math.gcd(favoured, more) == 1:
        found = Staircase.at(epsilon, favoured + more, favoured)
        assert found.symbols * found.q + found.favoured * found.extra == SCALE
        assert 0 < found.epsilon <= epsilon


@spaces
def test_each_plane_is_listed_whole_and_once(space):
    space = Geometry(*space)
    vectors = np.array([(space.digits(n) + [0] * 5)[:5] for n in range(space.points)])
    on = vectors @ vectors.T % space.prime == 0
    for point in range(space.points):
        listed = sorted(space.on_plane(point, index) for index in range(space.plane))
        assert listed == np.flatnonzero(on[point]).tolist() == plane_of(space, point).tolist()
    overlaps = {(on[a] & on[b]).sum() for a, b in itertools.combinations(range(space.points), 2)}
    assert overlaps == {space.overlap}
    weights = np.random.default_rng(1).integers(0, 10**9, (2, space.points))
    assert np.rint(plane_sums(space, weights.astype(float))).tolist() == (weights @ on).tolist()


def test_pgr_favours_its_plane_by_e_to_the_epsilon():
    metric = metric_of("pgr", map(str, range(100)))
    pgr = metric.kind.randomiser
    odds = np.ones(pgr.geometry.points)
    odds[plane_of(pgr.geometry, 42)] = math.exp(2)
    assert fits(
        counting.count(pgr.layout, reports_of(metric, ["42"] * 40_000))[:, 0], odds / odds.sum()
    )


def test_discovers_group_ignores_the_string():
    metric = metric_of("discover")
    for value in ("a", "x" * 32, None):
        counts = counting.count(metric.layout, reports_of(metric, [value] * 10_000))
        assert fits(counts.reshape(40, -1).sum(axis=1), np.full(40, 1 / 40))


@pytest.mark.slow
@pytest.mark.parametrize("mechanism", NUMBERS)
@pytest.mark.parametrize(("epsilon", "value"), [(1, 0), (1, 100), (3, 37.77)])
def test_reports_of_numbers_have_the_law_that_the_decoder_assumes(mechanism, epsilon, value):
    metric = metric_of(mechanism, epsilon=epsilon)
    hits = counting.count(metric.layout, reports_of(metric, [value] * 30_000))[:, 0]
    assert fits(hits, decoder_of(metric).chances(np.array([value / 100]))[0])


@pytest.mark.parametrize("mechanism", NUMBERS)
@pytest.mark.parametrize("epsilon", [0.01, 1, 8])
def test_that_law_has_exactly_the_stated_epsilon(mechanism, epsilon):
    odds = decoder_of(metric_of(mechanism, epsilon=epsilon)).chances(np.linspace(0, 1, 500))
    assert odds.sum(axis=1) == pytest.approx(1)
    assert np.log(odds.max(axis=0) / odds.min(axis=0)).max() == pytest.approx(epsilon)


def test_laplaces_scale_is_the_range_over_epsilon():
    metric = metric_of("laplace", epsilon=1)
    laplace = metric.kind.randomiser
    noise = (np.arange(laplace.layout.symbols) - laplace.reach) / laplace.steps
    assert decoder_of(metric).chances(np.zeros(1))[0] @ noise**2 == pytest.approx(2, rel=0.01)


class Money(decimal.Decimal):
    __float__ = None


class Sly(float):
    __float__ = __lt__ = __gt__ = __sub__ = None


@pytest.mark.parametrize(
    ("value", "seen"),
    [
        *((each, 25) for each in (25, 25.0, Sly(25), np.int8(25), np.float32(25), Fraction(25))),
        *(
            (each, 100)
            for each in (101, math.inf, 10**400, Fraction(10**400), decimal.Decimal("1e999"))
        ),
        *((each, 0) for each in (-1, -math.inf, False)),
        *((each, 50) for each in (math.nan, decimal.Decimal("sNaN"), None, "", "25", [25], 1j)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_number_is_clamped_and_anything_else_is_the_middle(value, seen):
    assert metric_of("hybrid").kind.encode(value) == WHOLE * seen // 100


def test_numbers_are_trusted_by_their_type_and_not_its_name():
    clean = metric_of("hybrid").kind.encode
    assert {clean(each) for each in (np.longdouble(25), np.ulonglong(25), Money(25))} == {
        WHOLE // 4
    }
    impostor = type("Decimal", (), {"__module__": "decimal", "__float__": lambda _: sys.exit()})
    assert clean(impostor()) == clean(eval("type('X', (), {})", {})()) == WHOLE // 2


def test_discover_takes_any_unicode_up_to_its_length_and_never_cuts():
    clean = metric_of("discover", max_bytes=6).kind.encode
    assert [clean(each) for each in ("日本", "e\u0301", "\0", "abcdef")] == [
        *("日本".encode(), "é".encode(), b"\0", b"abcdef")
    ]
    odd = ("日本語", "abcdefg", "", "\ud800", None, math.nan)
    assert Counter(map(clean, odd)) == {UNFIT: len(odd)}
