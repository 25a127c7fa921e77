"""How every study starts: the coordinator reaches the sites, and each site agrees and pays.

For a `Trial`, the sites are simulated by dividing one table.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hushtally_core.errors import HushtallyError
from hushtally_curator.schema import Schema
from hushtally_federated.log import log
from hushtally_federated.rows import Rows
from hushtally_federated.sites.budgets import open_account
from hushtally_federated.sites.federation import Federation, LocalFederation
from hushtally_federated.sites.locations import Network, Sites, Trial, files_of
from hushtally_federated.sites.site import Reader, Site, SiteData, Study, Terms, open_sites


@contextmanager
def paid_sites(
    sites: Sites, study: Study, read: Reader, schema: Schema | None, terms: Terms
) -> Iterator[Federation]:
    """Yields the sites once all have paid. `read`, `schema` and `terms` are for local sites."""
    connection: AbstractContextManager[Federation]
    if isinstance(sites, Network):
        from hushtally_federated.flower.server import serve_sites  # Flower is slow to import.

        connection = serve_sites(sites)
    elif isinstance(sites, Trial):
        shards = split_at_random(sites, read_trial(sites, read, schema), study.get("label"))
        connection = nullcontext(trial_federation(shards, terms))
    else:
        connection = nullcontext(LocalFederation(open_sites(files_of(sites), read, schema, terms)))
    with connection as federation:
        try:
            federation.begin(study)
            yield federation
        except KeyboardInterrupt:
            if federation.payers:
                log.warning("What was paid stays spent, and a retry pays again.")
            raise
        except HushtallyError as error:
            if not federation.payers:
                raise
            raise HushtallyError(
                f"{error} There is no result. What was paid stays spent, at"
                f" {len(federation.payers)} of {len(federation)} sites, and a retry pays again."
            ) from None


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
