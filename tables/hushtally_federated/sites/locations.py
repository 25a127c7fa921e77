"""The three ways to say where the sites are: local files, a `Trial` or a `Network`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from pathlib import Path

import pandas as pd

from hushtally_core.errors import InputError, require
from hushtally_federated.rows import Table

MAX_TRIAL_SITES, MAX_REMOTE_SITES = 10_000, 500


@dataclass(frozen=True)
class Trial:
    """One table, divided at random into `split` simulated sites. No ledger is charged.

    With `dirichlet` (α), each class is spread unevenly over the sites. A smaller α is more uneven.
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


@dataclass(frozen=True)
class Network:
    """Wait at the address `listen` for `sites` processes that each run `hushtally sites join`."""

    listen: str
    sites: int
    _: KW_ONLY
    tls_cert: str | PathLike[str] | None = None
    tls_key: str | PathLike[str] | None = None
    insecure: bool = False
    key: str | None = field(default=None, repr=False)
    """A shared secret, which a site must send to be admitted."""
    timeout: float = 600
    """Seconds to wait for the sites to join, and for each answer."""

    def __post_init__(self) -> None:
        require("sites", self.sites, 1, MAX_REMOTE_SITES)
        require("timeout", self.timeout, 0.1, 1e6)


Sites = str | PathLike[str] | Sequence[str | PathLike[str]] | Trial | Network


def files_of(sites: Sites) -> list[Path]:
    if isinstance(sites, Network):
        return []
    if isinstance(sites, Trial):
        return [] if isinstance(sites.table, pd.DataFrame) else [Path(sites.table)]
    given = [sites] if isinstance(sites, str | PathLike | pd.DataFrame) else list(sites)
    if not given or not all(isinstance(each, str | PathLike) for each in given):
        raise InputError("Give each site's file. A DataFrame has no ledger: use Trial(frame).")
    return list(map(Path, given))
