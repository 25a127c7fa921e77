"""A site's part in growing a tree. Each answer is ε-private for one row added or removed.

The splits chosen so far divide the rows into cells. There are two questions:

- count: the rows of each class in each cell, with Laplace noise. A row adds 1 to one count.
- choose: one more split, by the exponential mechanism, which favours a low loss over the cells. The
  loss is the rows outside the commonest class, or half the Gini impurity, n − Σ n_class² / n. A new
  row raises either by between 0 and 1 for every candidate, plus one unit of rounding error.
"""

import numpy as np

from hushtally_core.errors import require
from hushtally_curator.columns import Codes, Floats
from hushtally_curator.noise import TICKS, Chooser, laplace
from hushtally_federated.rows import Rows, Task
from hushtally_federated.sites.site import EpsilonMeter, Question, Study, Terms
from hushtally_federated.trees.splits import candidates

MAX_SPLITS = 10

_SCORE_TICKS = 1000


class TreeResponder:
    def __init__(self, study: Study, rows: Rows, _: Terms) -> None:
        task = Task.among(rows.fields, study["label"])
        cells, self._labels = rows.labelled(task)
        self._cells, self._classes = np.asfortranarray(cells), len(task.classes)
        self._meter, self._splits = EpsilonMeter(study), candidates(task.inputs)

    def answer(self, question: Question, *, summed: bool) -> Floats:
        epsilon, chosen = self._meter.spend(question, summed=summed), question["splits"]
        require("The number of splits", len(chosen), 0, MAX_SPLITS)
        places = np.zeros(len(self._labels), np.intp)
        for each in chosen:
            places = 2 * places + self._splits[each].holds(self._cells)
        places, size = places * self._classes + self._labels, 2 ** len(chosen)
        whole = self._counts(places, size)
        if question["ask"] == "count":
            return laplace(epsilon, 1).add_to(whole.reshape(-1) * TICKS)
        others = [each for each in range(len(self._splits)) if each not in chosen]
        scores, loss = [], _LOSSES[question["loss"]]
        for each in others:
            yes = self._counts(places[self._splits[each].holds(self._cells)], size)
            scores.append(-round((loss(yes) + loss(whole - yes)) * _SCORE_TICKS))
        choose = Chooser(epsilon, _SCORE_TICKS + 2, monotonic=True, flip=True)
        return np.array([others[choose(np.array(scores))]], float)

    def _counts(self, places: Codes, size: int) -> Codes:
        return np.bincount(places, minlength=size * self._classes).reshape(size, self._classes)


def _impurity(counts: Codes) -> float:
    sizes = counts.sum(axis=1)
    return float((sizes - (counts.astype(float) ** 2).sum(axis=1) / np.maximum(sizes, 1)).sum() / 2)


def _errors(counts: Codes) -> float:
    return float(counts.sum() - counts.max(axis=1).sum())


_LOSSES = {"impurity": _impurity, "errors": _errors}
