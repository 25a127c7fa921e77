"""Mondrian partitioning (LeFevre, DeWitt and Ramakrishnan, 2006): cuts each class in two for as
long as both halves meet k, l and t.

Plain Mondrian halves the widest column. This compares the cuts along every column, and takes the
one that saves the most loss. Every class is cut in the same round, so the work is all in numpy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hushtally_curator.anonymity.dimensions import Dimension
from hushtally_curator.anonymity.diversity import Requirements
from hushtally_curator.anonymity.runs import Runs, numbered
from hushtally_curator.columns import Codes, Floats

# Later rounds make only even cuts, or splitting off one value at a time could take very many.
_PATIENT_ROUNDS = 40
# The best cut may fail l or t, so cuts at these fractions of a class are tried as well.
_FALLBACKS = (0.5, 0.25, 0.75, 0.1, 0.9, 0.0, 1.0)


@dataclass(frozen=True)
class Cuts:
    """For each class, one way to cut it."""

    dimension: Dimension
    score: Floats  # the loss that the cut saves; 0 if the class cannot be cut
    after: Codes  # how many of its values go to the first side

    def sides(self, rows: Codes, classes: Codes) -> NDArray[np.bool_]:
        """Whether each of these rows, which are whole classes, goes to the second side."""
        present = np.bincount(classes, minlength=len(self.score)) > 0
        own, dimension = (present.cumsum() - 1)[classes], self.dimension
        runs = dimension.runs(rows, own, int(present.sum()))
        second = np.arange(len(runs.code)) >= (runs.first + self.after[present])[runs.owner]
        keys = (runs.owner * dimension.values + runs.code)[second]
        return np.isin(own * dimension.values + dimension.codes[rows], keys)


def partition(dimensions: Sequence[Dimension], required: Requirements, size: int) -> Codes:
    """Each row's class. The table as a whole must meet the requirements."""
    found, rows, classes = np.zeros(size, np.intp), np.arange(size), np.zeros(size, np.intp)
    count, rounds, done = 1, 0, 0
    while len(rows):
        aims: list[float | None] = [None if rounds < _PATIENT_ROUNDS else 0.5]
        if required.l or required.t is not None:
            aims += _FALLBACKS[: None if rounds < _PATIENT_ROUNDS else 3]
        options = [
            cuts
            for dimension in dimensions
            for cuts in _best_cuts(
                dimension, dimension.runs(rows, classes, count), required.k, aims
            )
        ]
        halves = 2 * classes + _cut(options, rows, classes, required)
        found[rows] = done + halves
        sizes = np.bincount(halves, minlength=2 * count)
        going_on = (sizes >= 2 * required.k) & np.repeat(sizes[1::2] > 0, 2)
        rows, halves = rows[kept := going_on[halves]], halves[kept]
        done, rounds = done + 2 * count, rounds + 1
        classes, count = (going_on.cumsum() - 1)[halves], int(going_on.sum())
        # Rows of one class lie together, which suits the CPU cache.
        rows, classes = rows[order := np.argsort(classes, kind="stable")], classes[order]
    return numbered(found)[0]


def _best_cuts(dimension: Dimension, runs: Runs, k: int, aims: list[float | None]) -> list[Cuts]:
    """For each aim, the cut nearest to that fraction of the rows. None means the best cut."""
    left = runs.so_far()
    whole = left[runs.last][runs.owner]
    at = np.flatnonzero((left >= k) & (whole - left >= k))
    owner, part = runs.owner[at], left[at] / whole[at]
    first, last = runs.first[owner], runs.last[owner]
    saved = dimension.loss(runs, runs.first, runs.last)[owner]
    before, beyond = dimension.loss(runs, first, at), dimension.loss(runs, at + 1, last)
    saved -= part * before + (1 - part) * beyond
    balance = part * (1 - part)
    scores, found = np.maximum(saved, 0) + 1e-9 * balance, []
    starts = np.flatnonzero(np.diff(owner, prepend=-1))
    for aim in aims:
        score, after = np.zeros(len(runs.first)), np.zeros(len(runs.first), np.intp)
        if len(at):
            merit = scores if aim is None else 2 - np.abs(part - aim)
            score[owner[starts]] = np.maximum.reduceat(merit, starts)
            best = np.flatnonzero(merit == score[owner])
            score[owner[best]], after[owner[best]] = scores[best], (at - first + 1)[best]
        found.append(Cuts(dimension, score, after))
    return found


def _cut(
    options: list[Cuts], rows: Codes, classes: Codes, required: Requirements
) -> NDArray[np.bool_]:
    """Makes each class's best allowed cut. Returns whether each row is on the second side."""
    scores, second = np.array([cuts.score for cuts in options]), np.zeros(len(rows), bool)
    trying, every = np.arange(len(rows)), np.arange(scores.shape[1])
    while len(trying := trying[(scores.max(axis=0) > 0)[classes[trying]]]):
        picks = scores.argmax(axis=0)
        mine = picks[classes[trying]]
        for place in np.flatnonzero(np.bincount(mine)):
            some = trying[mine == place]
            second[some] = options[place].sides(rows[some], classes[some])
        if not required.l and required.t is None:
            break
        halves, count = numbered(2 * classes[trying] + second[trying])
        met = required.met(rows[trying], halves, count)
        trying = trying[~(met[halves] & met[halves ^ 1])]
        second[trying], scores[picks, every] = False, 0
    return second
