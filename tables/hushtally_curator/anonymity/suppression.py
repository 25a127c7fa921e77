"""Suppresses outliers: rows that cost their class more detail than leaving them out would."""

from collections.abc import Sequence

import numpy as np

from hushtally_curator.anonymity.dimensions import Dimension
from hushtally_curator.anonymity.diversity import Requirements
from hushtally_curator.anonymity.mondrian import Cuts
from hushtally_curator.columns import Codes

_ROUNDS = 4


def rows_to_keep(
    dimensions: Sequence[Dimension], required: Requirements, classes: Codes, most: int
) -> Codes:
    """Leaves out at most `most` rows. Every class remains, and still meets the requirements."""
    rows, count = np.arange(len(classes)), int(classes.max()) + 1
    for _ in range(_ROUNDS if most else 0):
        own = classes[rows]
        saved, dropped = _outliers(dimensions, required.k, rows, own, count)
        saved[~required.met(rows[~dropped], own[~dropped], count)] = 0
        sizes = np.bincount(own[dropped], minlength=count)
        order = np.argsort(-saved / np.maximum(sizes, 1))[: np.count_nonzero(saved)]
        chosen = order[sizes[order].cumsum() <= most - len(classes) + len(rows)]
        # Fewer rows shift the table's own distribution, against which t is measured.
        while len(chosen):
            kept = rows[~(dropped & np.isin(own, chosen))]
            if required.met(kept, classes[kept], count, table=kept).all():
                break
            chosen = chosen[: len(chosen) // 2]
        if not len(chosen):
            break
        rows = kept
    return rows


def _outliers(
    dimensions: Sequence[Dimension], k: int, rows: Codes, classes: Codes, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Finds each class's costliest extreme value. Returns the savings, and a mask of rows."""
    every = [dimension.runs(rows, classes, count) for dimension in dimensions]
    losses = [
        d.loss(runs, runs.first, runs.last) for d, runs in zip(dimensions, every, strict=True)
    ]
    worth, sizes = len(dimensions) - np.sum(losses, axis=0), np.bincount(classes)
    best, dropped = np.zeros(count), np.zeros(len(rows), bool)
    for dimension, runs, loss in zip(dimensions, every, losses, strict=True):
        several = runs.last > runs.first
        for top in (False, True):
            going = runs.size[runs.last if top else runs.first]
            rest = dimension.loss(runs, runs.first + several * (not top), runs.last - several * top)
            saved = (sizes - going) * (loss - rest) - going * worth
            better = several & (sizes - going >= k) & (saved > best)
            if (some := np.flatnonzero(better[classes])).size:
                after = runs.last - runs.first if top else np.ones(count, int)
                cuts = Cuts(dimension, saved, after)
                dropped[some] = cuts.sides(rows[some], classes[some]) == top
                best[better] = saved[better]
    return best, dropped
