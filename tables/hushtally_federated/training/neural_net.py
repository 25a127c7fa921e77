"""A trained network, as a model."""

from typing import Any, Self

import numpy as np
import torch
from torch import nn

from hushtally_core.errors import InputError
from hushtally_curator.columns import Floats
from hushtally_federated.models import Guarantee, Model
from hushtally_federated.rows import Task
from hushtally_federated.training.features import features
from hushtally_federated.training.modules import Factory, build_module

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
