"""The result of growing a tree or training a network, and its score on held-out rows."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from hushtally_core.errors import InputError
from hushtally_curator.schema import Schema
from hushtally_federated.models import Guarantee, Model, read_test
from hushtally_federated.rows import Rows, Table, Task
from hushtally_federated.sites.budgets import table_of
from hushtally_federated.sites.federation import Federation, Payer
from hushtally_federated.sites.locations import Sites, Trial, files_of
from hushtally_files.paths import is_same_file


@dataclass(frozen=True, kw_only=True)
class Learned(Guarantee):
    model: Model = field(repr=False, compare=False)
    accuracy: float | None
    """Measured on the test rows, with no noise."""
    auc: float | None
    sites: int
    trial: bool
    paid: tuple[Payer, ...]
    warnings: tuple[str, ...]


def read_held_out(test: Table | None, sites: Sites, task: Task) -> Rows | None:
    """Reads the test rows. Call it before the study, so that a bad file wastes no ε."""
    tables = map(table_of, files_of(sites))
    if isinstance(test, str | PathLike) and any(is_same_file(Path(test), each) for each in tables):
        raise InputError(
            f"{test} is also learned from, and its score would have no noise. Test on other rows."
        )
    return None if test is None else read_test(test, task)


def row_unit(schema: Schema) -> str:
    return "person" if schema.person else "row"


def outcome(
    model: Model, test: Rows | None, sites: Sites, federation: Federation
) -> dict[str, Any]:
    """The fields of `Learned`, except `warnings`."""
    score = None if test is None else model.score_rows(test)
    return vars(model.promise) | {
        "model": model,
        "accuracy": score and score.accuracy,
        "auc": score and score.auc,
        "sites": len(federation),
        "trial": isinstance(sites, Trial),
        "paid": tuple(federation.payers),
    }
