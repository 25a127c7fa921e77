"""`train`: trains a neural network on the rows of one or more sites."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from hushtally_core.errors import InputError, require
from hushtally_curator.schema import read_schema
from hushtally_federated.models import Guarantee
from hushtally_federated.results import Learned, outcome, read_held_out, row_unit
from hushtally_federated.rows import Table, Task, public_schema, row_reader
from hushtally_federated.sites.locations import Sites
from hushtally_federated.sites.site import MAX_EPSILON, MIN_EPSILON, SiteData, Study, Terms
from hushtally_federated.studies import paid_sites, trial_federation
from hushtally_federated.training.neural_net import Factory, NeuralNet, build_module
from hushtally_federated.training.plan import MAX_ROUNDS, Plan, turns_of
from hushtally_federated.training.responder import MAX_CLIP, MIN_CLIP, TrainingResponder
from hushtally_federated.training.rounds import fit

_ROUNDS = {"row": 300, "client": 150}
_PASSES = 24  # By default, each row is used this many times on average.
_LOCAL_STEPS = 4
# Below this, `train` warns. At ε = 1 it takes 200 clients with central trust, or 35,000 with local.
_MIN_SIGNAL_TO_NOISE = 50


@dataclass(frozen=True, kw_only=True)
class Training:
    """How to train. A setting left as None is derived from the others, never from the rows."""

    trust: str = "local"
    unit: str = "row"
    """What ε protects: one "row", or one "client", meaning all of a site's rows."""
    rounds: int | None = None
    sample: float = 1.0
    """The fraction of the sites that take part in each round."""
    batch: float | None = None
    """With unit "row": the fraction of its rows that a site uses in each of its rounds."""
    local_steps: int | None = None
    """With unit "client": the gradient steps that a site takes in each of its rounds."""
    clip: float = 1.0
    adaptive_clip: bool = False
    learning_rate: float | None = None
    module: Factory | nn.Module | None = None
    """Your own module, or a function that makes one from the numbers of inputs and classes."""


@dataclass(frozen=True, kw_only=True)
class Trained(Learned):
    rounds: int
    turns: int
    """The rounds that each site answered. With `rate`, `sigma` and `delta`, they give `epsilon`."""
    rate: float
    sigma: float
    clip: float


def train(
    sites: Sites,
    schema: str | PathLike[str],
    label: str,
    *,
    epsilon: float,
    delta: float = 1e-5,
    test: Table | None = None,
    training: Training | None = None,
) -> Trained:
    """Trains a network that predicts the column `label`, and scores it on `test` if given."""
    shared, how = read_schema(Path(schema)), training or Training()
    task, plan = Task.of(shared, label), make_plan(how, epsilon, delta)
    tested, module = read_held_out(test, sites, task), build_module(task, how.module)
    study = study_of(plan, task, module)
    study["public"] = public_schema(shared.fields, bool(shared.person))
    with paid_sites(sites, study, row_reader(shared), shared, terms_of(how, module)) as federation:
        clip = fit(federation, plan, module, how.clip, _learning_rate(how, plan))
    unit = row_unit(shared) if plan.unit == "row" else "client"
    promise = Guarantee(plan.epsilon, plan.delta, unit, plan.trust)
    model = NeuralNet(task, promise, module, own=how.module is not None)
    few = (
        f"The noise that hides a whole client drowns the signal of {len(federation):,} clients."
        " With --unit row, ε covers a row and the model is far better."
    )
    too_few = unit == "client" and plan.signal_to_noise(len(federation)) < _MIN_SIGNAL_TO_NOISE
    return Trained(
        **outcome(model, tested, sites, federation),
        rounds=plan.rounds,
        turns=plan.turns,
        rate=plan.rate,
        sigma=plan.sigma,
        clip=clip,
        warnings=(few,) if too_few else (),
    )


def trial_network(shards: Sequence[SiteData], task: Task, plan: Plan, how: Training) -> NeuralNet:
    """Trains a network for measurement only. The plan may skip clipping or noise, so ε is ∞."""
    module = build_module(task, how.module)
    federation = trial_federation(shards, terms_of(how, module))
    federation.begin(study_of(plan, task, module) | {"public": shards[0].public})
    fit(federation, plan, module, how.clip, _learning_rate(how, plan))
    return NeuralNet(task, Guarantee(math.inf, 1.0, plan.unit, plan.trust), module, own=True)


def make_plan(how: Training, epsilon: float, delta: float) -> Plan:
    require("epsilon", epsilon, MIN_EPSILON, MAX_EPSILON)
    require("delta", delta, 1e-15, 0.1)
    require("clip", how.clip, MIN_CLIP, MAX_CLIP)
    if how.learning_rate is not None:
        require("learning_rate", how.learning_rate, 1e-9, 100.0)
    require("sample", how.sample, 1e-4, 1.0)
    unit = how.unit
    if unit == "row" and how.local_steps is not None:
        raise InputError("Local steps are for --unit client. With rows, each round is one step.")
    if unit == "client" and how.batch is not None:
        raise InputError("A batch is for --unit row. To sample clients, give --sample.")
    rounds = _ROUNDS.get(unit, 1) if how.rounds is None else how.rounds
    require("rounds", rounds, 1, MAX_ROUNDS)
    usual = min(_PASSES / turns_of(rounds, how.sample), 1.0)
    return Plan(
        epsilon=float(epsilon),
        delta=float(delta),
        trust=how.trust,
        unit=unit,
        rounds=rounds,
        sample=how.sample,
        batch=usual if how.batch is None else how.batch,
        local_steps=_LOCAL_STEPS if how.local_steps is None else how.local_steps,
        adaptive=bool(how.adaptive_clip),
    )


def _learning_rate(how: Training, plan: Plan) -> float:
    """The default rate is higher when there are fewer rounds."""
    return how.learning_rate or min(max(0.01 * _ROUNDS[plan.unit] / plan.rounds, 0.003), 0.05)


def study_of(plan: Plan, task: Task, module: nn.Module) -> Study:
    terms: dict[str, Any] = asdict(plan)
    return {key: terms.pop(key) for key in ("epsilon", "delta", "trust", "unit")} | {
        "kind": "train",
        "label": task.label.name,
        "plan": terms,
        "shapes": [list(each.shape) for each in module.parameters()],
    }


def terms_of(how: Training, module: nn.Module) -> Terms:
    """The terms of local sites. Their owner chose how to train, so they accept central trust."""
    return Terms(TrainingResponder, central=True, module=None if how.module is None else module)
