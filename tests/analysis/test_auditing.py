"""The audit, on correct mechanisms and on planted bugs.

A correct metric fails with a chance of at most 1e-6 each. Every planted bug, and the 10% margin,
is over six standard errors from its verdict.
"""

import itertools
import math
import os
from array import array

import pytest

from hushtally import Metric, RegistryError
from hushtally_analysis import audit
from hushtally_core.mechanisms import MECHANISMS, noise, unary
from hushtally_core.mechanisms.discover import Discover
from hushtally_core.mechanisms.laplace import Laplace
from hushtally_core.mechanisms.numbers import WHOLE, NumberRandomiser
from hushtally_core.mechanisms.rappor import Rappor
from hushtally_core.mechanisms.rr import RandomisedResponse
from hushtally_core.mechanisms.thresholds import SCALE
from hushtally_core.mechanisms.unary import Unary
from tests.rigs.registries import metric_of, settings_for, write_registry

HUNDRED = [str(n) for n in range(100)]


@pytest.mark.parametrize(
    "mechanism", ["rr", "ue", "oue", "pgr", "hybrid", "square_wave", "laplace", "discover"]
)
@pytest.mark.parametrize("epsilon", [1, 2])
def test_the_bound_is_close_to_epsilon(mechanism, epsilon):
    """False-alarm rate: under 1e-5 in all. The bounds fall short by about half the margin."""
    samples = 200_000 if mechanism in ("rr", "ue", "oue") else 100_000
    found = audit(metric_of(mechanism, HUNDRED, epsilon=epsilon), samples)
    assert found.passed
    assert 0.9 * epsilon - 0.1 * (samples < 200_000) <= found.lower_bound <= epsilon


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("epsilon", [0.5, 8])
def test_every_mechanism_passes(mechanism, epsilon):
    assert audit(metric_of(mechanism, ["only"], epsilon=epsilon), samples=8000).passed


def wrong_probability(patch):
    real = noise.biased_bits
    patch.setattr(noise, "biased_bits", lambda count, threshold: real(count, threshold * 3 // 4))


def truth_kept_too_often(patch):
    real = noise.words
    patch.setattr(
        noise, "words", lambda n: array("Q", [u if u % 10 else SCALE - 1 for u in real(n)])
    )


def true_bit_never_cleared(patch):
    patch.setattr(noise, "words", lambda count: [0] * count)


def only_the_bulk_path_is_wrong(patch):
    real = noise.words
    patch.setattr(noise, "words", lambda count: real(1) if count == 1 else [0] * count)


def unknown_value_sent_as_text(patch):
    real = Metric.perturb
    patch.setattr(
        Metric, "perturb", lambda m, v: real(m, v) if v in m.categories else repr(v).encode()
    )


def unknown_value_not_randomised(patch):
    real = RandomisedResponse.randomise

    def randomise(self, inputs, *rest):
        other = len(self.categories) - 1
        return bytes(
            i if i == other else r for i, r in zip(inputs, real(self, inputs, *rest), strict=True)
        )

    patch.setattr(RandomisedResponse, "randomise", randomise)


def another_bit_gives_the_value_away(patch):
    real = Unary.randomise

    def randomise(self, inputs, *rest):
        reports = bytearray(real(self, inputs, *rest))
        reports[::2] = [b | 32 * (slot == 0) for b, slot in zip(reports[::2], inputs, strict=True)]
        return bytes(reports)

    patch.setattr(Unary, "randomise", randomise)


def not_clamped(patch):
    real = NumberRandomiser.clean
    patch.setattr(
        NumberRandomiser, "clean", lambda r, v: 2 * WHOLE if v == math.inf else real(r, v)
    )


def noise_on_one_side_only(patch):
    real, turn = Laplace._geometric, itertools.count()
    patch.setattr(Laplace, "_geometric", lambda laplace: real(laplace) * (next(turn) % 2))


def group_gives_the_length_away(patch):
    real = Discover.symbol

    def symbol(self, cleaned, u):
        while (found := real(self, cleaned, u)) // self.geometry.points > len(cleaned) + 20:
            pass
        return found

    patch.setattr(Discover, "symbol", symbol)


def permanent_noise_redrawn(patch):
    real = Rappor.permanent
    patch.setattr(
        Rappor, "permanent", lambda r, value, _, cohort: real(r, value, os.urandom(32), cohort)
    )


def values_share_their_permanent_noise(patch):
    real = Rappor.permanent

    def permanent(self, value, key, cohort):
        bits = real(self, b"", key, cohort)
        for position in self.bloom(b"", cohort) ^ self.bloom(value, cohort):
            bits.invert(position)
        return bits

    patch.setattr(Rappor, "permanent", permanent)


def permanent_step_left_out(patch):
    real = noise.bits_from
    patch.setattr(
        noise, "bits_from", lambda d, t, more: real(d, t if more is os.urandom else 0, more)
    )


@pytest.mark.parametrize(
    ("mechanism", "bug"),
    [
        ("oue", wrong_probability),
        ("ue", wrong_probability),
        ("rr", truth_kept_too_often),
        ("oue", true_bit_never_cleared),
        ("oue", only_the_bulk_path_is_wrong),
        ("oue", unknown_value_sent_as_text),
        ("rr", unknown_value_not_randomised),
        ("oue", another_bit_gives_the_value_away),
        *((name, truth_kept_too_often) for name in ("pgr", "hybrid", "square_wave", "discover")),
        ("laplace", not_clamped),
        ("laplace", noise_on_one_side_only),
        ("discover", group_gives_the_length_away),
        ("rappor", permanent_noise_redrawn),
        ("rappor", permanent_step_left_out),
        ("rappor", values_share_their_permanent_noise),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, mechanism, bug):
    metric = metric_of(mechanism, epsilon=1)
    bug(monkeypatch)
    assert not audit(metric, samples=100_000 if mechanism in ("rr", "ue", "oue") else 30_000).passed


def test_a_threshold_that_breaks_the_declared_epsilon_does_not_load(monkeypatch):
    monkeypatch.setattr(unary, "unlikely_side", lambda epsilon: SCALE // 100)
    with pytest.raises(RegistryError, match="could not meet this epsilon"):
        metric_of("oue")


def test_the_command_reports_and_fails(cli, tmp_path, monkeypatch):
    path = write_registry(tmp_path, m=settings_for("oue"))
    (found,) = cli.json("audit", path, "--samples", 5000)["metrics"]
    assert (found["metric"], found["epsilon"], found["passed"]) == ("m", 2.0, True)
    assert 1 < found["lower_bound"] <= 2
    true_bit_never_cleared(monkeypatch)
    result = cli("audit", path, "--samples", 5000)
    assert (result.status, "Do not ship" in result.err) == (1, True)
