"""The neural network: builds its PyTorch module, and wraps the trained module as a model.

A user's own module is first tried on random rows, to check that it can be trained privately.
"""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from hushtally_core.errors import InputError
from hushtally_curator.columns import Floats
from hushtally_federated.models import Guarantee, Model
from hushtally_federated.rows import Task
from hushtally_federated.training.clipping import Bound, PerRowClipping
from hushtally_federated.training.features import features
from hushtally_federated.training.opacus import GradSampleModule, ModuleValidator

Factory = Callable[[int, int], nn.Module]  # Takes the numbers of inputs and of classes.

HIDDEN = 32
MAX_WEIGHTS = 1_000_000
MAX_WEIGHT = 64.0  # Far larger weights could magnify rounding errors into whole gradients.

_ROWS_AT_A_TIME = 4096


class NeuralNet(Model):
    _KIND = "network"

    def __init__(self, task: Task, promise: Guarantee, module: nn.Module, own: bool) -> None:
        super().__init__(task, promise)
        self.module, self._own = module.eval(), own

    @classmethod
    def from_json(
        cls, task: Task, promise: Guarantee, stored: dict[str, Any], module: Factory | None
    ) -> Self:
        if stored["module"] != "mlp" and module is None:
            raise InputError(
                "This model has a module of your own. In Python, use load_model(path, module)."
            )
        made, state = build_module(task, module), stored["state"]
        try:
            made.load_state_dict({name: torch.tensor(each) for name, each in state.items()})
        except RuntimeError:
            raise InputError("The weights do not fit this module. Give the original.") from None
        return cls(task, promise, made, stored["module"] != "mlp")

    def probabilities(self, cells: Floats) -> Floats:
        found = np.empty((len(cells), len(self.classes)))
        with torch.no_grad():
            for at in range(0, len(cells), _ROWS_AT_A_TIME):
                some = slice(at, at + _ROWS_AT_A_TIME)
                scores = self.module(torch.from_numpy(features(self._task.inputs, cells[some])))
                found[some] = scores.double().softmax(dim=1).numpy()
        return found

    def _to_json(self) -> dict[str, Any]:
        state = {name: each.tolist() for name, each in self.module.state_dict().items()}
        return {"module": "own" if self._own else "mlp", "state": state}


def mlp(inputs: int, classes: int, hidden: int = HIDDEN) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, classes))


def build_module(task: Task, module: Factory | nn.Module | None) -> nn.Module:
    """A new module in training mode: the default, a factory's result, or a copy of `module`."""
    no_rows = np.empty((0, len(task.inputs)))
    width, classes = features(task.inputs, no_rows).shape[1], len(task.classes)
    factory = module or mlp
    made = copy.deepcopy(module) if isinstance(module, nn.Module) else factory(width, classes)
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
        kept = [each.clone() for each in module.buffers()]
        module(other)
        for batch in (one, other):
            with torch.random.fork_rng(devices=[]):  # the same dropout for both
                outputs.append(copy.deepcopy(module)(batch))
    except (RuntimeError, TypeError, AttributeError) as error:
        raise InputError(f"{wanted} It raised: {error}") from None
    if getattr(outputs[0], "shape", None) != (4, classes):
        raise InputError(wanted)
    if (
        not torch.allclose(outputs[0][0], outputs[1][0], atol=1e-6)
        or not all(map(torch.equal, kept, module.buffers()))
        or ModuleValidator.validate(module)
        or GradSampleModule.validate(module)
    ):
        raise InputError(
            "The module mixes rows or keeps statistics of them, as BatchNorm does, or has a layer"
            " that Opacus cannot clip. opacus.validators.ModuleValidator.fix replaces such layers."
        )
    if not any(each.requires_grad for each in module.parameters()):
        raise InputError("The module has no weight to train. Unfreeze some.")
    if not weights_of(module).abs().max() <= MAX_WEIGHT:
        raise InputError(f"The module has a weight beyond ±{MAX_WEIGHT:g}. Scale it down.")
    try:
        clipper = PerRowClipping(copy.deepcopy(module).double())
        clipper(one[:3].double(), torch.zeros(3, dtype=torch.int64), Bound(1, False, True))
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            "Each layer must keep a batch's rows on its first axis, and work in double precision."
            f" The module raised: {error}"
        ) from None


def weights_of(module: nn.Module) -> torch.Tensor:
    return nn.utils.parameters_to_vector(module.parameters()).detach()


def set_weights(module: nn.Module, weights: torch.Tensor) -> None:
    kind = next(module.parameters()).dtype
    nn.utils.vector_to_parameters(weights.to(kind, copy=True), module.parameters())
