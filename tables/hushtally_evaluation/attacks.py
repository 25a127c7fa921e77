"""Membership, attribute and property inference attacks on a release.

The attacker has the release, the target rows, and other rows from the same population. A shadow is
a release that the attacker made from those other rows. A membership attack returns a score for each
target row: the higher, the more likely that the row was in the released table.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.special import logsumexp
from torch.nn.functional import cross_entropy

from hushtally_curator.columns import Codes, Floats
from hushtally_evaluation.layout import Layout
from hushtally_evaluation.protections import Release
from hushtally_federated.training.features import features
from hushtally_federated.training.neural_net import mlp

JUDGE_UNITS = 64

_STEPS, _BATCH = 300, 256
_FLOOR = 1e-30


def by_loss(found: Release, cells: Floats) -> Floats:
    """The log-odds of each row's true label. A model is surer of the rows it was trained on."""
    chances = found.chances(cells)
    own = chances[np.arange(len(cells)), cells[:, -1].astype(np.intp)]
    others = np.where(np.arange(chances.shape[1]) == cells[:, -1:], 0, chances).sum(axis=1)
    return np.asarray(np.log(own + _FLOOR) - np.log(others + _FLOOR))


def shadow_attack(
    shadows: Sequence[tuple[Release, Floats, Floats]],
) -> Callable[[Release, Floats], Floats]:
    """Trains a classifier to recognise members (Shokri and others, 2017).

    Each of `shadows` is a release, its members and its non-members.
    """

    def seen(found: Release, cells: Floats) -> Floats:
        chances, odds = found.chances(cells), by_loss(found, cells)
        classes = np.arange(chances.shape[1]) == cells[:, -1:]
        return np.column_stack([chances, classes, np.arcsinh(odds)])

    sides = [(found, cells, n) for found, *both in shadows for n, cells in enumerate(both[::-1])]
    judge = _classifier(
        np.vstack([seen(found, cells) for found, cells, _ in sides]),
        np.concatenate([np.full(len(cells), member) for _, cells, member in sides]),
        2,
    )
    return lambda found, cells: judge(seen(found, cells))[:, 1]


def by_calibration(found: Release, cells: Floats, shadows: Sequence[Release]) -> Floats:
    """How much surer the model is of each row than the shadow models, which never saw it."""
    usual = np.mean([by_loss(each, cells) for each in shadows], axis=0)
    return np.asarray((by_loss(found, cells) - usual) / (np.abs(usual) + 1))


def by_counts(
    found: Release, bins: Codes, expected: Sequence[Floats], shadows: Sequence[Release]
) -> Floats:
    """How far the counts that a row falls in exceed the `expected` counts.

    Each count is weighted by its inverse variance, from sampling and from the shadows' noise.
    """
    score = np.zeros(len(bins))
    for at, (table, usual) in enumerate(zip(found.tables, expected, strict=True)):
        noise = float(np.mean([(each.tables[at] - usual) ** 2 - usual for each in shadows]))
        score += ((table - usual) / (usual + max(noise, 0) + 0.5))[bins[:, at], bins[:, -1]]
    return score


def by_linking(found: Release, cells: Floats, strangers: Floats) -> Floats:
    """The log likelihood ratio that some released row is this person's and not a stranger's."""
    assert found.shown
    parts = found.shown.evidence(cells, strangers)
    return np.concatenate([logsumexp(each, axis=1) for each in parts]).astype(float)


class AttributeAttack:
    """Guesses a person's sensitive value from the rest of their row.

    A prior learned from other people's rows is multiplied by the evidence in the release. Each
    method returns the fraction of its guesses that were right.
    """

    def __init__(self, layout: Layout, others: Floats) -> None:
        self._layout, self._at = layout, layout.sensitive
        self._known = [at for at in range(len(layout.fields)) if at != self._at]
        self._values = layout.values[self._at]
        bins = layout.bins(others)[:, self._at]
        self._prior = _classifier(self._inputs(others), bins, len(self._values))
        self._shares = (np.bincount(bins, minlength=len(self._values)) + 1) / len(bins)

    def by_inversion(self, found: Release, cells: Floats) -> float:
        """Favours the value with which the model best predicts the label (Fredrikson, 2014)."""
        weights, tried = [], cells.copy()
        for value in self._values:
            tried[:, self._at] = value
            weights.append(found.chances(tried)[np.arange(len(cells)), tried[:, -1].astype(int)])
        return self._accuracy(np.column_stack(weights), cells)

    def by_linking(self, found: Release, cells: Floats) -> float:
        """Favours the values in the best-matching released rows, strongly if all columns match."""
        assert found.shown
        bins = self._layout.bins(found.shown.cells)[:, self._at]
        marks, weights = np.eye(len(self._values), dtype=np.float32)[bins], []
        for count in found.shown.fits(cells, self._known):
            best = count.max(axis=1, keepdims=True)
            doubt = np.where(best == len(self._known), 1e-4, 10)
            weights.append((count == best) @ marks / self._shares + doubt)
        return self._accuracy(np.vstack(weights), cells)

    def _accuracy(self, weights: Floats, cells: Floats) -> float:
        guesses = ((self._prior(self._inputs(cells)) + 1e-3) * weights).argmax(axis=1)
        return float((guesses == self._layout.bins(cells)[:, self._at]).mean())

    def _inputs(self, cells: Floats) -> Floats:
        fields = [self._layout.fields[at] for at in self._known]
        return features(fields, cells[:, self._known]).astype(float)


def property_attack(
    usual: Sequence[Release], shifted: Sequence[Release], answers: Callable[[Release], Floats]
) -> Callable[[Release], bool]:
    """Returns a test of whether a release came from a shifted population or the usual one.

    This is diagonal linear discriminant analysis of the `answers` of the two groups of shadows.
    """
    kinds = [np.array(list(map(answers, each))) for each in (usual, shifted)]
    one, other = (each.mean(axis=0) for each in kinds)
    spread = kinds[0].var(axis=0) + kinds[1].var(axis=0)
    direction = (other - one) / (spread + spread.mean() + _FLOOR)
    return lambda found: bool((answers(found) - (one + other) / 2) @ direction > 0)


def _classifier(inputs: Floats, labels: Codes, classes: int) -> Callable[[Floats], Floats]:
    module = mlp(inputs.shape[1], classes, JUDGE_UNITS)
    adam = torch.optim.Adam(module.parameters(), lr=0.01)
    given, wanted = torch.from_numpy(inputs).float(), torch.from_numpy(labels)
    for some in torch.randint(len(labels), (_STEPS, _BATCH)):
        adam.zero_grad()
        torch.autograd.backward(cross_entropy(module(given[some]), wanted[some]))
        adam.step()
    module.requires_grad_(False)
    return lambda asked: module(torch.from_numpy(asked).float()).double().softmax(dim=1).numpy()
