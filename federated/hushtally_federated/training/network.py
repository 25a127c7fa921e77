"""A trained network, and the checks on a module that is to be trained."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from hushtally.errors import InputError
from hushtally_curator.columns import Floats
from hushtally_federated.models import Model, Promise
from hushtally_federated.rows import Problem
from hushtally_federated.training.features import features, width_of
from hushtally_federated.training.opacus import GradSampleModule, ModuleValidator

Factory = Callable[[int, int], nn.Module]  # from the numbers of inputs and of classes

HIDDEN = 32
MAX_WEIGHTS = 1_000_000

_ROWS_AT_A_TIME = 4096


def mlp(inputs: int, classes: int, hidden: int = HIDDEN) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, classes))


def built(problem: Problem, module: Factory | nn.Module | None) -> nn.Module:
    """A module of our own, from a factory or by copying. It is tried on made-up rows only."""
    width, classes = width_of(problem.inputs), len(problem.classes)
    made = (
        copy.deepcopy(module) if isinstance(module, nn.Module) else (module or mlp)(width, classes)
    )
    if module is not None:
        _check(made, width, classes)
    if (size := sum(each.numel() for each in made.parameters())) > MAX_WEIGHTS:
        raise InputError(
            f"The network has {size:,} weights, and the limit is {MAX_WEIGHTS:,}."
            " Declare fewer columns or categories."
        )
    return made.train()


def _check(module: nn.Module, width: int, classes: int) -> None:
    wanted = f"The module must turn a batch of {width} inputs into {classes} scores for each row."
    one, other = torch.rand(2, 4, width)
    other[0], outputs = one[0], []
    try:
        module.train()(one)  # a lazy layer gets its size
        for batch in (one, other):
            with torch.random.fork_rng(devices=[]):  # the same dropout for both
                outputs.append(copy.deepcopy(module)(batch))
    except (RuntimeError, TypeError, AttributeError) as error:
        raise InputError(f"{wanted} It raised: {error}") from None
    if getattr(outputs[0], "shape", None) != (4, classes):
        raise InputError(wanted)
    if (
        not torch.allclose(outputs[0][0], outputs[1][0], atol=1e-6)
        or ModuleValidator.validate(module)
        or GradSampleModule.validate(module)
    ):
        raise InputError(
            "The module mixes rows or keeps statistics of them, as BatchNorm does, or has a layer"
            " that Opacus cannot clip. opacus.validators.ModuleValidator.fix replaces such layers."
        )
    if not any(each.requires_grad for each in module.parameters()):
        raise InputError("The module has no weight to train. Unfreeze some.")


def weights_of(module: nn.Module) -> torch.Tensor:
    return nn.utils.parameters_to_vector(module.parameters()).detach()


def set_weights(module: nn.Module, weights: torch.Tensor) -> None:
    nn.utils.vector_to_parameters(weights.to(torch.float32, copy=True), module.parameters())


class Net(Model):
    _KIND = "network"

    def __init__(self, problem: Problem, promise: Promise, module: nn.Module, own: bool) -> None:
        super().__init__(problem, promise)
        self.module, self._own = module.eval(), own

    @classmethod
    def restored(
        cls, problem: Problem, promise: Promise, kept: dict[str, Any], module: Factory | None
    ) -> Self:
        if kept["module"] != "mlp" and module is None:
            raise InputError(
                "This model has a module of your own. In Python, use load_model(path, module)."
            )
        made, state = built(problem, module), kept["state"]
        try:
            made.load_state_dict({name: torch.tensor(each) for name, each in state.items()})
        except RuntimeError:
            raise InputError("The weights do not fit this module. Give the one trained.") from None
        return cls(problem, promise, made, kept["module"] != "mlp")

    def _chances(self, cells: Floats) -> Floats:
        found = np.empty((len(cells), len(self.classes)))
        with torch.no_grad():
            for at in range(0, len(cells), _ROWS_AT_A_TIME):
                some = slice(at, at + _ROWS_AT_A_TIME)
                scores = self.module(torch.from_numpy(features(self._problem.inputs, cells[some])))
                found[some] = scores.double().softmax(dim=1).numpy()
        return found

    def _stored(self) -> dict[str, Any]:
        state = {name: each.tolist() for name, each in self.module.state_dict().items()}
        return {"module": "own" if self._own else "mlp", "state": state}
