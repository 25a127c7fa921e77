"""Where the sites are: files here, one table dealt out for a trial, or other machines."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from itertools import combinations
from os import PathLike
from pathlib import Path

import pandas as pd

from hushtally_core.errors import HushtallyError, InputError
from hushtally_core.limits import require
from hushtally_curator.schema import Schema
from hushtally_federated.notices import log
from hushtally_federated.rows import Table
from hushtally_federated.sites.accounts import open_account
from hushtally_federated.sites.federation import Federation, InProcess
from hushtally_federated.sites.site import Holding, Site, Study, Terms
from hushtally_federated.sites.trials import Trial, dealt, on_trial
from hushtally_files.paths import is_same_file

MAX_REMOTE_SITES = 500

Reader = Callable[[Table, Schema | None], Holding]  # with the dataset file that names its people


@dataclass(frozen=True)
class Network:
    """`sites` other processes, each of which runs `hushtally sites join`."""

    listen: str
    sites: int
    _: KW_ONLY
    tls_cert: str | PathLike[str] | None = None
    tls_key: str | PathLike[str] | None = None
    insecure: bool = False
    key: str | None = field(default=None, repr=False)
    """Every site must show it."""
    timeout: float = 600
    """Seconds to wait for the sites to join, and for each answer."""

    def __post_init__(self) -> None:
        require("sites", self.sites, 1, MAX_REMOTE_SITES)
        require("timeout", self.timeout, 0.1, 1e6)


Sites = str | PathLike[str] | Sequence[str | PathLike[str]] | Trial | Network


def count_of(sites: Sites) -> int:
    if isinstance(sites, Trial):
        return sites.split
    return sites.sites if isinstance(sites, Network) else len(files_of(sites))


def files_of(sites: Sites) -> list[Path]:
    if isinstance(sites, Network):
        return []
    if isinstance(sites, Trial):
        return [] if isinstance(sites.table, pd.DataFrame) else [Path(sites.table)]
    given = [sites] if isinstance(sites, str | PathLike | pd.DataFrame) else list(sites)
    if not given or not all(isinstance(each, str | PathLike) for each in given):
        raise InputError("Give each site's file. A DataFrame has no ledger: use Trial(frame).")
    return list(map(Path, given))


@contextmanager
def convened(
    sites: Sites, study: Study, read: Reader, schema: Schema | None, terms: Terms
) -> Iterator[Federation]:
    """The sites, once all have paid for `study`."""
    with _reached(sites, study, read, schema, terms) as federation:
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


@contextmanager
def _reached(
    sites: Sites, study: Study, read: Reader, schema: Schema | None, terms: Terms
) -> Iterator[Federation]:
    if isinstance(sites, Network):
        from hushtally_federated.flower.coordinator import gathered  # slow to load

        with gathered(sites) as federation:
            yield federation
    elif isinstance(sites, Trial):
        yield on_trial(dealt(sites, read_trial(sites, read, schema), study.get("label")), terms)
    else:
        yield InProcess(open_sites(files_of(sites), read, schema, terms))


def read_trial(trial: Trial, read: Reader, schema: Schema | None) -> Holding:
    if isinstance(trial.table, pd.DataFrame):
        return read(trial.table, schema)
    account = open_account(Path(trial.table), schema)
    return read(account.table, account.declared)


def open_sites(
    files: Sequence[Path], read: Reader, schema: Schema | None, terms: Terms
) -> list[Site]:
    found = [open_account(file, schema) for file in files]
    for first, second in combinations(found, 2):
        one, other = first.table, second.table
        if is_same_file(one, other):
            raise InputError(f"{one} is given twice, which would double its ε. Give it once.")
        if first.dataset == second.dataset:
            raise InputError(f"{one} and {other} would share a ledger. Rename one.")
    return [Site(each.name, read(each.table, each.declared), each, terms) for each in found]
