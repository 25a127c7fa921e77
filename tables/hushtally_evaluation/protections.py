"""Applies each protection with the product's own code, and derives a model and counts from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import pandas as pd

from hushtally_curator import anonymize, privatize
from hushtally_curator.columns import Floats
from hushtally_curator.noise import TICKS, laplace
from hushtally_evaluation.advice.commands import DIVERSE_K
from hushtally_evaluation.layout import Layout
from hushtally_evaluation.linking import Cover, ReleasedRows, bin_cover, exact_cover, read_cover
from hushtally_federated.rows import Rows
from hushtally_federated.training.trainer import Training, make_plan, trial_network

DELTA = 1e-5

_TRAINING = Training(rounds=150)


@dataclass(frozen=True)
class Release:
    """All that an attacker is given."""

    chances: Callable[[Floats], Floats]
    """The model: each row's class probabilities."""
    tables: list[Floats]
    """The counts: each input column's bins against the classes."""
    shown: ReleasedRows | None = None
    """The rows, if they are released."""
    ncp: float | None = None


def release(layout: Layout, cells: Floats, method: str, parameter: float | None) -> Release:
    if parameter is None:
        shown = ReleasedRows([exact_cover(column) for column in cells.T], cells)
        return Release(_model(layout, cells), layout.tables(layout.bins(cells)), shown, 0.0)
    if method == "central":
        return _central(layout, cells, parameter)
    if method == "local":
        return _local(layout, cells, parameter)
    return _anonymous(layout, cells, method, parameter)


def _model(layout: Layout, cells: Floats, epsilon: float = 0) -> Callable[[Floats], Floats]:
    plan = make_plan(_TRAINING, epsilon or 1, DELTA)
    plan = plan if epsilon else replace(plan, clipped=False, noised=False)
    model = trial_network([Rows(layout.fields, cells)], layout.task, plan, _TRAINING)
    return lambda asked: model.probabilities(asked[:, :-1])


def _central(layout: Layout, cells: Floats, epsilon: float) -> Release:
    """The model spends this ε, and so do the counts together. Publishing both would cost 2ε."""
    tables = layout.tables(layout.bins(cells))
    noise = laplace(Fraction(epsilon) / len(tables), 1)
    noisy = [noise.add_to(each.astype(np.int64) * TICKS) for each in tables]
    return Release(_model(layout, cells, epsilon), noisy)


def _local(layout: Layout, cells: Floats, epsilon: float) -> Release:
    """Randomised response on every cell's bin, so that an empty cell is hidden too."""
    names = [str(place) for place in range(len(layout.fields))]
    listed = {n: list(map(str, range(len(v)))) for n, v in zip(names, layout.values, strict=True)}
    found = privatize(pd.DataFrame(layout.bins(cells), columns=names), epsilon, categories=listed)
    bins = found.table.to_numpy().astype(np.intp)
    noisy = np.column_stack([v[column] for v, column in zip(layout.values, bins.T, strict=True)])

    def debiased(table: Floats, place: int) -> Floats:
        gain = math.expm1(found.columns[place].epsilon)
        return np.asarray((table * (gain + len(table)) - table.sum(axis=0)) / gain)

    tables = [debiased(debiased(t, at).T, -1).T for at, t in enumerate(layout.tables(bins))]
    covers = [
        bin_cover(f, bins[:, at], found.columns[at].epsilon) for at, f in enumerate(layout.fields)
    ]
    return Release(_model(layout, noisy), tables, ReleasedRows(covers, noisy))


def _anonymous(layout: Layout, cells: Floats, method: str, parameter: float) -> Release:
    """Anonymises the rows. For the model and counts, a generalised cell takes a random value."""
    names = [str(place) for place in range(len(layout.fields))]
    found = anonymize(
        pd.DataFrame(cells, columns=names),
        [names[place] for place in layout.quasi],
        int(parameter) if method == "k-anonymity" else DIVERSE_K,
        sensitive=names[layout.sensitive],
        l=parameter if method == "l-diversity" else None,
        t=parameter if method == "t-closeness" else None,
        categorical=[name for name, f in zip(names, layout.fields, strict=True) if not f.range],
    )
    covers: list[Cover] = [
        read_cover(field, found.table[name].tolist())
        if place in layout.quasi
        else exact_cover(found.table[name].to_numpy(float))
        for place, (name, field) in enumerate(zip(names, layout.fields, strict=True))
    ]
    drawn = np.column_stack([each.draw() for each in covers])
    tables = layout.tables(layout.bins(drawn))
    return Release(_model(layout, drawn), tables, ReleasedRows(covers, drawn), found.ncp)


def query_error(true: list[Floats], answered: list[Floats]) -> float:
    """The fraction of rows counted in the wrong cell (total variation), averaged over queries."""
    kept = [each.clip(min=0) if (each > 0).any() else np.ones_like(each) for each in answered]
    gaps = (np.abs(a / a.sum() - b / b.sum()).sum() for a, b in zip(true, kept, strict=True))
    return float(sum(gaps) / (2 * len(true)))
