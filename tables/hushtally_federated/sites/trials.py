"""Divides one table into the simulated sites of a `Trial`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hushtally_curator.schema import Schema
from hushtally_federated.rows import Rows
from hushtally_federated.sites.budgets import open_account
from hushtally_federated.sites.federation import Federation, LocalFederation
from hushtally_federated.sites.locations import Trial
from hushtally_federated.sites.site import Reader, Site, SiteData, Terms


def read_trial(trial: Trial, read: Reader, schema: Schema | None) -> SiteData:
    if isinstance(trial.table, pd.DataFrame):
        return read(trial.table, schema)
    account = open_account(Path(trial.table), schema)
    return read(account.table, account.declared)


def split_at_random(trial: Trial, whole: SiteData, label: str | None) -> list[SiteData]:
    """Each row's site is drawn independently, so adding a row moves no other row."""
    rng, size = np.random.default_rng(), trial.split
    owners = rng.integers(size, size=len(whole))
    if trial.dirichlet:
        classes = np.zeros(len(whole))  # Baskets have no label, so they are all one class.
        if isinstance(whole, Rows):
            column = whole.columns([each for each in whole.fields if each.name == label])[:, 0]
            classes = np.nan_to_num(column, nan=-1)
        for each in np.unique(classes):
            chances = rng.dirichlet([trial.dirichlet] * size)
            owners[classes == each] = rng.choice(size, (classes == each).sum(), p=chances)
    shards = np.split(np.argsort(owners), np.bincount(owners, minlength=size).cumsum()[:-1])
    return [whole.take(shard) for shard in shards]


def trial_federation(shards: Sequence[SiteData], terms: Terms) -> Federation:
    free = replace(terms, trial=True)
    return LocalFederation([Site(f"site {n}", s, None, free) for n, s in enumerate(shards, 1)])
