"""Sites that are made up from one table, for a trial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
import pandas as pd

from hushtally_core.errors import InputError
from hushtally_core.limits import require
from hushtally_curator.columns import Codes
from hushtally_federated.rows import Rows, Table
from hushtally_federated.sites.federation import Federation, InProcess
from hushtally_federated.sites.site import Holding, Site, Terms

MAX_TRIAL_SITES = 10_000


@dataclass(frozen=True)
class Trial:
    """One table, dealt at random into `split` sites. No ledger is charged.

    With `dirichlet` (α), each class is spread unevenly over the sites: the smaller, the more so.
    """

    table: Table
    split: int = 1
    dirichlet: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.table, str | PathLike | pd.DataFrame):
            raise InputError("A trial takes a file's path or a pandas DataFrame.")
        require("split", self.split, 1, MAX_TRIAL_SITES)
        if self.dirichlet is not None:
            require("dirichlet", self.dirichlet, 0.01, 1e6)


def dealt(trial: Trial, whole: Holding, label: str | None) -> list[Holding]:
    """Each row's site is drawn on its own, so one row moves no other."""
    dice, size = np.random.default_rng(), trial.split
    owners = dice.integers(size, size=len(whole))
    if trial.dirichlet:
        classes = _classes(whole, label)
        for each in np.unique(classes):
            chances = dice.dirichlet([trial.dirichlet] * size)
            owners[classes == each] = dice.choice(size, (classes == each).sum(), p=chances)
    hands = np.split(np.argsort(owners), np.bincount(owners, minlength=size).cumsum()[:-1])
    return list(map(whole.take, hands))


def on_trial(hands: Sequence[Holding], terms: Terms) -> Federation:
    free = replace(terms, trial=True)
    return InProcess([Site(f"site {n}", hand, None, free) for n, hand in enumerate(hands, 1)])


def _classes(whole: Holding, label: str | None) -> Codes:
    if not isinstance(whole, Rows):
        return np.zeros(len(whole), np.intp)
    column = whole.columns([each for each in whole.fields if each.name == label])[:, 0]
    return np.nan_to_num(column, nan=-1).astype(np.intp)
