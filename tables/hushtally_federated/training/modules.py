"""Builds the PyTorch module, and checks on random rows that it can be trained privately."""

import copy
from collections.abc import Callable

import torch
from torch import nn

from hushtally_core.errors import InputError
from hushtally_federated.rows import Task
from hushtally_federated.training.clipping import Bound, PerRowClipping
from hushtally_federated.training.features import width_of
from hushtally_federated.training.opacus import GradSampleModule, ModuleValidator

Factory = Callable[[int, int], nn.Module]  # Takes the numbers of inputs and of classes.

HIDDEN = 32
MAX_WEIGHTS = 1_000_000
MAX_WEIGHT = 64.0  # Far larger weights could magnify rounding errors into whole gradients.


def mlp(inputs: int, classes: int, hidden: int = HIDDEN) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, classes))


def build_module(task: Task, module: Factory | nn.Module | None) -> nn.Module:
    """A new module in training mode: the default, a factory's result, or a copy of `module`."""
    width, classes = width_of(task.inputs), len(task.classes)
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
