"""The coordinator's part in growing a tree. It sees only noisy answers.

The sites take turns to choose a few splits, each knowing the earlier ones. Every site then counts
its rows for each combination of the splits' outcomes. That contingency table costs the ε of one
count, because a row falls in only one cell. The tree is fitted to the sum of the sites' tables.
"""

import math
from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from hushtally_core.errors import require
from hushtally_curator.columns import Floats
from hushtally_curator.schema import read_schema
from hushtally_federated.models import Guarantee
from hushtally_federated.results import Learned, outcome, read_held_out, row_unit
from hushtally_federated.rows import Table, Task, public_schema, row_reader
from hushtally_federated.sites.federation import Federation
from hushtally_federated.sites.locations import Sites
from hushtally_federated.sites.site import PARTS, Terms
from hushtally_federated.studies import paid_sites
from hushtally_federated.trees import tree
from hushtally_federated.trees.fitting import best_tree, margin_of
from hushtally_federated.trees.responder import MAX_SPLITS, TreeResponder
from hushtally_federated.trees.splits import candidates

_SIZING, _CHOOSING = 500, 6000  # In PARTS of ε. The contingency table gets the rest.
# One split needs this value of rows × ε, and each doubling of that value allows _GROWTH more.
_ROWS_A_SPLIT, _GROWTH = 25, 0.85
_SMALL = 400  # A site is small if its rows × ε is below this.


@dataclass(frozen=True)
class Rule(tree.Path):
    margin: int
    """The 95% margin of error of `rows`. If `rows` is within it, the leaf may really be empty."""


@dataclass(frozen=True, kw_only=True)
class Grown(Learned):
    rules: tuple[Rule, ...]


def grow_tree(
    sites: Sites,
    schema: str | PathLike[str],
    label: str,
    *,
    epsilon: float,
    depth: int = 4,
    test: Table | None = None,
) -> Grown:
    """Grows a tree that predicts the column `label`, and scores it on `test` if that is given."""
    require("depth", depth, 1, MAX_SPLITS)
    shared = read_schema(Path(schema))
    task = Task.of(shared, label)
    tested, splits = read_held_out(test, sites, task), candidates(task.inputs)
    study = {"kind": "tree", "epsilon": epsilon, "label": task.label.name}
    study["public"] = public_schema(shared.fields, bool(shared.person))
    with paid_sites(sites, study, row_reader(shared), shared, Terms(TreeResponder)) as federation:
        sizes = np.array(federation.ask_all({"ask": "count", "splits": [], "parts": _SIZING}))
        most = min(2**depth - 1, MAX_SPLITS, len(splits))
        chosen = _choose(federation, _turns(sizes, epsilon, most), _loss(sizes, epsilon))
        parts = PARTS - _SIZING - _CHOOSING
        tables = federation.ask_all({"ask": "count", "splits": chosen, "parts": parts})
    table = np.sum(tables, axis=0).reshape(*[2] * len(chosen), -1)
    deviation = math.sqrt(2 * len(federation)) * PARTS / (parts * epsilon)
    root = best_tree(table, [splits[each] for each in chosen], depth, deviation)
    model = tree.Tree(task, Guarantee(float(epsilon), 0.0, row_unit(shared), "local"), root)
    few = "There are too few rows for this ε, so the tree is mostly noise. Raise --epsilon."
    return Grown(
        **outcome(model, tested, sites, federation),
        rules=tuple(
            Rule(**vars(each), margin=margin_of(table, len(each.conditions), deviation))
            for each in model.rules()
        ),
        warnings=(few,) * bool(table.sum() * epsilon < 2 * _ROWS_A_SPLIT * len(federation)),
    )


def _turns(sizes: Floats, epsilon: float, most: int) -> list[int]:
    """The site that chooses each split. More rows outside its commonest class earn more turns."""
    counts, sites = sizes.clip(min=0), len(sizes)
    mixed = counts.sum(axis=1) - counts.max(axis=1) + 1
    rows, classes = max(sizes.sum(), 1) * epsilon, sizes.shape[1]
    # More splits thin out the ε of each choice, and double the table's cells.
    wanted = math.log2(rows / (_ROWS_A_SPLIT * math.sqrt(sites)) + 1) * _GROWTH
    turns: list[int] = []
    for _ in range(min(most, max(round(wanted), math.ceil(math.log2(classes))))):
        turns.append(int(np.argmax(mixed / (np.bincount(turns, minlength=sites) + 1))))
    return turns


def _loss(sizes: Floats, epsilon: float) -> str:
    """Picks the loss for choosing splits: "errors" for small tables with no dominant class.

    Errors rise above the noise twice as well as impurity does, but they miss any split that leaves
    the same class ahead on both sides.
    """
    counts = sizes.sum(axis=0).clip(min=0)
    small = counts.sum() * epsilon < _SMALL * len(sizes)
    return "errors" if small and counts.max() < 0.85 * counts.sum() else "impurity"


def _choose(federation: Federation, turns: list[int], loss: str) -> list[int]:
    """Returns the chosen splits. A site pays only for its own turns, as only they use its rows."""
    chosen: list[int] = []
    for site in turns:
        parts = _CHOOSING // Counter(turns)[site]
        question = {"ask": "choose", "splits": chosen, "loss": loss, "parts": parts}
        (found,) = federation.ask({site: question})
        chosen.append(int(found[0]))
    return chosen
