"""Measures what clipping and noise each cost. Most variants are not private: for the owner only."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from tqdm import tqdm

from hushtally_core.errors import InputError
from hushtally_curator.schema import read_schema
from hushtally_federated.results import read_held_out
from hushtally_federated.rows import Table, Task, row_reader
from hushtally_federated.sites.locations import Network, Sites, Trial, files_of
from hushtally_federated.sites.site import MAX_EPSILON, MIN_EPSILON
from hushtally_federated.studies import read_trial, split_at_random
from hushtally_federated.training.trainer import Training, make_plan, trial_network
from hushtally_files.page import check_page, write_page

_MULTIPLES = (0.03, 0.1, 0.3, 1, 3)  # of the ε that was asked for


@dataclass(frozen=True)
class Variant:
    variant: str
    """none, clipping only, noise only or both."""
    sigma: float | None
    epsilon: float | None
    accuracy: float
    auc: float | None


def ablate(
    sites: Sites,
    schema: str | PathLike[str],
    label: str,
    *,
    epsilon: float,
    delta: float = 1e-5,
    test: Table,
    training: Training | None = None,
    page: str | PathLike[str] | None = None,
) -> tuple[Variant, ...]:
    """Trains and scores each variant once. It charges no ledger and keeps no model."""
    if isinstance(sites, Network):
        raise InputError("A remote site always clips and adds noise. Ablate on local files.")
    if page:
        check_page(Path(page))
    shared, how = read_schema(Path(schema)), training or Training()
    task, both = Task.of(shared, label), make_plan(how, epsilon, delta)
    tested, read = read_held_out(test, sites, task), row_reader(shared)
    assert tested is not None
    trials = [sites] if isinstance(sites, Trial) else list(map(Trial, files_of(sites)))
    shards = []
    for trial in trials:
        shards += split_at_random(trial, read_trial(trial, read, shared), task.label.name)
    levels = [float(f"{epsilon * each:.6g}") for each in _MULTIPLES]
    levels = [each for each in levels if MIN_EPSILON <= each <= MAX_EPSILON]
    plans = [
        ("none", replace(both, clipped=False, noised=False)),
        ("clipping only", replace(both, noised=False)),
        *(("noise only", replace(both, epsilon=each, clipped=False)) for each in levels),
        *(("both", replace(both, epsilon=each)) for each in levels),
    ]
    found = []
    for name, plan in tqdm(plans, unit=" models", leave=False, disable=None):
        score = trial_network(shards, task, plan, how).score_rows(tested)
        sigma, claim = plan.sigma if plan.noised else None, plan.epsilon if name == "both" else None
        found.append(Variant(name, sigma, claim, score.accuracy, score.auc))
    if page:
        write_page(Path(page), "hushtally_federated", "ablation.html", variants=found, plan=both)
    return tuple(found)
