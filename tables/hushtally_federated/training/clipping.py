"""Sums of per-row gradients, each clipped and then scaled to an L2 norm of at most 1.

A gradient that is not finite counts as zero. Otherwise one row's NaN would show through any noise.
"""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from hushtally_curator.columns import Floats
from hushtally_federated.training.opacus import GhostModule, GradSampleModule

# With adaptive clipping, a vector ends with a vote that says whether it was clipped. The vote takes
# this fraction of the vector's squared norm.
VOTE = 0.05

_VALUES_AT_A_TIME = 2**21
_ROWS_AT_A_TIME = 4096


@dataclass(frozen=True)
class Bound:
    clip: float
    adaptive: bool
    enforced: bool

    def factors(self, lengths: Tensor) -> Tensor:
        longest = lengths.clamp(min=self.clip) if self.enforced else lengths * 0 + self.clip
        return math.sqrt(1 - VOTE * self.adaptive) / longest

    def with_votes(self, total: Tensor, lengths: Tensor) -> Floats:
        votes = 2 * int((lengths > self.clip).sum()) - len(lengths)
        return np.append(total.numpy().astype(float), math.sqrt(VOTE * self.adaptive) * votes)

    def sum_of(self, parts: list[Tensor]) -> Floats:
        """Clips and sums vectors. Vector i is row i of every tensor in `parts`, joined."""
        lengths = torch.stack([each.norm(dim=1) for each in parts]).norm(dim=0)
        if not (finite := lengths.isfinite()).all():
            parts, lengths = [each[finite] for each in parts], lengths[finite]
        return self.with_votes(torch.cat([self.factors(lengths) @ p for p in parts]), lengths)


class PerRowClipping:
    """Works for any module: Opacus computes every row's gradient."""

    def __init__(self, module: nn.Module) -> None:
        self._module = GradSampleModule(module, loss_reduction="sum")
        self._weights = list(module.parameters())
        self.rows_at_a_time = max(_VALUES_AT_A_TIME // sum(map(Tensor.numel, self._weights)), 1)

    def __call__(self, inputs: Tensor, labels: Tensor, bound: Bound) -> Floats:
        backward(self._module, losses_of(self._module, inputs, labels).sum())
        rows = len(labels)
        # A frozen or unused weight has no gradient.
        found = [(getattr(w, "grad_sample", None), (rows, w.numel())) for w in self._weights]
        parts = [inputs.new_zeros(size) if g is None else g.reshape(size) for g, size in found]
        return bound.sum_of(parts)


class GhostClipping:
    """Faster, for the default network: Opacus finds each row's norm without its gradient."""

    rows_at_a_time = _ROWS_AT_A_TIME

    def __init__(self, module: nn.Module) -> None:
        self._module = GhostModule(module, loss_reduction="sum", use_ghost_clipping=True)

    def __call__(self, inputs: Tensor, labels: Tensor, bound: Bound) -> Floats:
        losses = losses_of(self._module, inputs, labels)
        backward(self._module, losses.sum(), again=True)
        lengths = self._module.get_norm_sample()
        if not (finite := lengths.isfinite()).any():
            return np.zeros(len(gradient_of(self._module)) + 1)
        if not finite.all():
            return self(inputs[finite], labels[finite], bound)
        self._module.disable_hooks()
        try:
            backward(self._module, losses @ bound.factors(lengths))
        finally:
            self._module.enable_hooks()
        return bound.with_votes(gradient_of(self._module), lengths)


class NoClipping:
    """For trials that skip clipping, and so need only the batch's gradient."""

    rows_at_a_time = _ROWS_AT_A_TIME

    def __init__(self, module: nn.Module) -> None:
        self._module = module

    def __call__(self, inputs: Tensor, labels: Tensor, bound: Bound) -> Floats:
        backward(self._module, losses_of(self._module, inputs, labels).sum())
        return np.append(gradient_of(self._module).numpy() / bound.clip, 0.0)


def losses_of(module: nn.Module, inputs: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(module(inputs), labels, reduction="none")


def backward(module: nn.Module, loss: Tensor, *, again: bool = False) -> None:
    module.zero_grad(set_to_none=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Full backward hook")  # the inputs need no gradient
        torch.autograd.backward(loss, retain_graph=again)


def gradient_of(module: nn.Module) -> Tensor:
    parts = (torch.zeros_like(w) if w.grad is None else w.grad for w in module.parameters())
    return nn.utils.parameters_to_vector(parts)
