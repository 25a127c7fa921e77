"""Fits the best tree to one noisy contingency table of the chosen splits and the classes.

Every node's counts are sums over that table, so a parent's counts agree with its children's.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from statistics import NormalDist

import numpy as np

from hushtally_curator.columns import Floats
from hushtally_federated.trees.splits import Split
from hushtally_federated.trees.tree import Fork, Leaf, Node

Answers = tuple[int | None, ...]  # Each split's outcome, or None if the path does not test it.

# A tree scores the rows that it classifies correctly, plus this weight × the purity of its leaves.
_PURITY = 0.5
# In standard deviations of a count's noise: the penalty for each leaf, and a leaf's minimum rows
# per candidate split. The minimum grows because more splits give noise more chances to look real.
_LEAF_PENALTY, _MIN_LEAF = 0.5, 0.5


def best_tree(table: Floats, splits: Sequence[Split], depth: int, deviation: float) -> Node:
    """`table` has an axis per split, then one of classes. A cell's noise has σ = `deviation`."""
    # Index 2 on each split's axis will hold the sum of its two outcomes.
    for axis in range(len(splits)):
        table = np.concatenate([table, table.sum(axis, keepdims=True)], axis)
    possible = _possible(splits)

    @cache
    def best(answers: Answers, levels: int) -> tuple[float, Node]:
        counts = table[tuple(2 if each is None else each for each in answers)]
        noise = deviation * math.sqrt(2 ** answers.count(None))
        if answers.count(None) < len(answers) and counts.sum() < _MIN_LEAF * len(splits) * noise:
            return -math.inf, _leaf(counts, noise)
        found = _leaf_score(counts, noise), _leaf(counts, noise)
        for at in (at for at, each in enumerate(answers) if each is None and levels):
            sides = [(*answers[:at], side, *answers[at + 1 :]) for side in (0, 1)]
            if all(possible(each, at) for each in sides):
                (one, no), (other, yes) = (best(each, levels - 1) for each in sides)
                if one + other > found[0]:
                    found = one + other, Fork(splits[at], no, yes)
        return found

    return best((None,) * len(splits), depth)[1]


def margin_of(table: Floats, level: int, deviation: float) -> int:
    """The margin of error, at about 95%, of the row count of a leaf at depth `level`.

    It covers every possible leaf at once, because fitting favours the leaves that noise flattered.
    """
    leaves = math.comb(table.ndim - 1, level) * 2**level
    noise = deviation * math.sqrt(table.size / 2**level)
    return math.ceil(-NormalDist().inv_cdf(0.025 / leaves) * noise)


def _leaf_score(counts: Floats, noise: float) -> float:
    kept = counts.clip(min=0)
    purity = counts.sum() * (kept @ kept) / kept.sum() ** 2 if kept.any() else 0
    return float(counts.max() + _PURITY * purity - _LEAF_PENALTY * noise)


def _leaf(counts: Floats, noise: float) -> Node:
    smoothed = counts.clip(min=0) + max(noise / 4, 0.5)
    return Leaf(round(max(counts.sum(), 0)), tuple((smoothed / smoothed.sum()).tolist()))


def _possible(splits: Sequence[Split]) -> Callable[[Answers, int], bool]:
    """Returns a test of whether any value in a split's column could give all these outcomes."""
    samples = {}
    for column in {split.column for split in splits}:
        own = {at: split for at, split in enumerate(splits) if split.column == column}
        values = [math.nan, math.inf]
        values += [v for s in own.values() for v in (s.among if s.above is None else [s.above])]
        cells = np.tile(np.array(values, float)[:, None], column + 1)
        samples[column] = {at: split.holds(cells) for at, split in own.items()}

    def possible(answers: Answers, place: int) -> bool:
        own = samples[splits[place].column]
        agree = [own[at] == answers[at] for at in own if answers[at] is not None]
        return bool(np.all(agree, axis=0).any())

    return possible
