"""Trains a network on one site's rows or several's."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from hushtally_core.errors import InputError
from hushtally_core.limits import require
from hushtally_curator.schema import read_schema
from hushtally_federated.models import Promise
from hushtally_federated.results import Learned, held_out, outcome, row_unit
from hushtally_federated.rows import Problem, Table, public_of, row_reader
from hushtally_federated.sites.places import Sites, convened, count_of
from hushtally_federated.sites.site import MAX_EPSILON, MIN_EPSILON, Holding, Study, Terms
from hushtally_federated.sites.trials import on_trial
from hushtally_federated.training.modules import Factory, built
from hushtally_federated.training.network import Net
from hushtally_federated.training.plan import MAX_ROUNDS, Plan, turns_of
from hushtally_federated.training.rounds import fit
from hushtally_federated.training.updates import MAX_CLIP, MIN_CLIP

_ROUNDS = {"row": 300, "client": 150}
_PASSES = 24  # over each row, on average
_LOCAL_STEPS = 4
_LEAST_CLARITY = 50  # as with about 200 clients under central trust at ε = 1, or 35,000 under local


@dataclass(frozen=True, kw_only=True)
class Training:
    """How to train. Where a setting is None, it follows from the others and from no row."""

    trust: str = "local"
    unit: str = "row"
    """What ε covers: a row, or a whole client."""
    rounds: int | None = None
    sample: float = 1.0
    """The part of the sites in each round."""
    batch: float | None = None
    """The part of a site's rows in each of its rounds, where ε covers a row."""
    local_steps: int | None = None
    """That a site takes in each of its rounds, where ε covers a client."""
    clip: float = 1.0
    adaptive_clip: bool = False
    learning_rate: float | None = None
    module: Factory | nn.Module | None = None
    """Or a function that makes it from the numbers of inputs and classes."""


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
    shared, how = read_schema(Path(schema)), training or Training()
    problem, count = Problem.of(shared, label), count_of(sites)
    plan = planned(how, epsilon, delta)
    tested, module = held_out(test, sites, problem), built(problem, how.module)
    study = study_of(plan, problem, module) | {
        "public": public_of(shared.fields, bool(shared.person))
    }
    with convened(sites, study, row_reader(shared), shared, terms_of(how, module)) as federation:
        clip = fit(federation, plan, module, how.clip, _pace(how, plan))
    unit = row_unit(shared) if plan.unit == "row" else "client"
    promise = Promise(plan.epsilon, plan.delta, unit, plan.trust)
    model = Net(problem, promise, module, own=how.module is not None)
    few = (
        f"The noise that hides a whole client drowns what {count:,} of them can say."
        " With --unit row, ε covers a row and the model is far better."
    )
    return Trained(
        **outcome(model, tested, sites, federation),
        rounds=plan.rounds,
        turns=plan.turns,
        rate=plan.rate,
        sigma=plan.sigma,
        clip=clip,
        warnings=(few,) * (unit == "client" and plan.clarity(count) < _LEAST_CLARITY),
    )


def trial_network(hands: Sequence[Holding], problem: Problem, plan: Plan, how: Training) -> Net:
    """For measuring only. Its plan may lack a protection, so it promises nothing."""
    module = built(problem, how.module)
    federation = on_trial(hands, terms_of(how, module))
    federation.begin(study_of(plan, problem, module) | {"public": hands[0].public})
    fit(federation, plan, module, how.clip, _pace(how, plan))
    return Net(problem, Promise(math.inf, 1.0, plan.unit, plan.trust), module, own=True)


def planned(how: Training, epsilon: float, delta: float) -> Plan:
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


def _pace(how: Training, plan: Plan) -> float:
    """Fewer rounds need longer steps."""
    return how.learning_rate or min(max(0.01 * _ROUNDS[plan.unit] / plan.rounds, 0.003), 0.05)


def study_of(plan: Plan, problem: Problem, module: nn.Module) -> Study:
    terms: dict[str, Any] = asdict(plan)
    return {key: terms.pop(key) for key in ("epsilon", "delta", "trust", "unit")} | {
        "kind": "train",
        "label": problem.label.name,
        "plan": terms,
        "shapes": [list(each.shape) for each in module.parameters()],
    }


def terms_of(how: Training, module: nn.Module) -> Terms:
    """For sites in this process, whose owner is the one who chose how to train."""
    return Terms(central=True, module=None if how.module is None else module)
