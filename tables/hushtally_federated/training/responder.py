"""A site's part in training: one vector for each round, in units of the clipping norm.

When ε protects rows, the vector is the sum of a Poisson sample's gradients, each clipped to norm 1.
When ε protects clients, it is the update from a few local steps, clipped to norm 1, or zero if the
site has no rows. Either way the L2 sensitivity is 1. The last entry is the vote for adaptive
clipping. It counts toward the same norm, so the same noise protects it.

The coordinator chooses the weights, and must not be able to raise the sensitivity through rounding
errors. So weights and inputs are bounded and rounded to grids, and all work is in double precision.
The default network's first layer is then exact, and a row's gradient cannot jump with the size of
its batch. In a deeper network it could, so a remote site gives any other module one row at a time.
"""

import numpy as np
import torch

from hushtally_core.errors import HushtallyError, InputError, require
from hushtally_curator.columns import Floats
from hushtally_federated.rows import Rows, Task
from hushtally_federated.sites.site import Question, Study, Terms
from hushtally_federated.training import clipping, randomness
from hushtally_federated.training.clipping import Bound, backward, gradient_of, losses_of
from hushtally_federated.training.features import features
from hushtally_federated.training.neural_net import MAX_WEIGHT, build_module, set_weights
from hushtally_federated.training.plan import SLACK, Plan

MIN_CLIP, MAX_CLIP = 0.01, 1e4  # A smaller clipping norm would magnify rounding errors.

_WEIGHT_GRID, _INPUT_GRID = 2**20, 2**10
_LOCAL_RATE, _LOCAL_BATCH = 0.1, 256


class TrainingResponder:
    def __init__(self, study: Study, rows: Rows, terms: Terms) -> None:
        paid = {key: study[key] for key in ("epsilon", "delta", "trust", "unit")}
        self._plan, self._terms = (plan := Plan(**study["plan"] | paid)), terms
        if not (terms.trial or (plan.clipped and plan.noised)):
            raise InputError("Only a trial may train without clipping or noise.")
        if plan.trust == "central" and not terms.central:
            raise InputError(
                "The site has not agreed to trust the coordinator with the sum. Train with --trust"
                " local, or join with --trust central."
            )
        if plan.trust == "central" and terms.remote and study["sites"] * plan.sample < 2:
            raise InputError("A sum of under two sites hides nothing. Raise --sample or --sites.")
        self._sigma = plan.sigma * SLACK
        self._left = {"turn": plan.turns, "rest": plan.rounds - plan.turns}
        task = Task.among(rows.fields, study["label"])
        self._module = build_module(task, terms.module).double()
        if [list(each.shape) for each in self._module.parameters()] != study["shapes"]:
            raise InputError("The site's module is not the coordinator's. Give both the same.")
        self._size = sum(each.numel() for each in self._module.parameters())
        clipper = clipping.GhostClipping if terms.module is None else clipping.PerRowClipping
        kind = clipper if plan.clipped else clipping.NoClipping
        self._by_row = kind(self._module) if plan.unit == "row" else None
        self._alone = terms.remote and terms.module is not None
        cells, labels = rows.labelled(task)
        self._inputs = torch.from_numpy(features(task.inputs, cells))
        self._inputs.mul_(_INPUT_GRID).round_().div_(_INPUT_GRID)
        self._labels = torch.from_numpy(labels)

    def answer(self, question: Question, *, summed: bool) -> Floats:
        plan, nothing = self._plan, np.zeros(self._size + 1)
        if summed != (plan.trust == "central"):
            raise HushtallyError("The coordinator asked in another way than was agreed.")
        kind = "rest" if question.get("rest") else "turn"
        if self._left[kind] < 1:
            raise HushtallyError("The coordinator asked for more than was paid for.")
        self._left[kind] -= 1
        if kind == "rest":
            return nothing
        require("clip", clip := question["clip"], MIN_CLIP, MAX_CLIP)
        given = np.array(question["weights"], float).reshape(self._size)
        require("The largest weight", float(np.abs(given).max()), 0.0, MAX_WEIGHT)
        absent = plan.secret_sample and not len(randomness.poisson_sample(1, plan.sample))
        # An absent remote site still does the work, or its response time would reveal its absence.
        if absent and not self._terms.remote:
            return nothing
        weights = torch.from_numpy(np.rint(given * _WEIGHT_GRID) / _WEIGHT_GRID)
        set_weights(self._module, weights)
        bound = Bound(clip, plan.adaptive, plan.clipped)
        found = self._row_sum(bound) if self._by_row else self._client_change(weights, bound)
        if plan.trust == "local" and plan.noised:
            return randomness.noised(found, self._sigma)
        return nothing if absent else found

    def _row_sum(self, bound: Bound) -> Floats:
        total = np.zeros(self._size + 1)
        sample = randomness.poisson_sample(len(self._labels), self._plan.batch)
        assert self._by_row
        step = 1 if self._alone else self._by_row.rows_at_a_time
        for at in range(0, len(sample), step):
            some = torch.from_numpy(sample[at : at + step])
            total += self._by_row(self._inputs[some].double(), self._labels[some], bound)
        return total

    def _client_change(self, start: torch.Tensor, bound: Bound) -> Floats:
        if not (size := len(self._labels)):
            return np.zeros(self._size + 1)
        module, change = self._module, torch.zeros_like(start)
        for step in range(self._plan.local_steps):
            if step:
                set_weights(module, start - _LOCAL_RATE * change)
            some = torch.randperm(size)[:_LOCAL_BATCH]
            losses = losses_of(module, self._inputs[some].double(), self._labels[some])
            backward(module, losses.mean())
            change += gradient_of(module)
        return bound.sum_of([change[None] / self._plan.local_steps])
