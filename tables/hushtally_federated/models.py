"""What trees and networks share: predicting, scoring, and their file."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from hushtally_core.errors import InputError
from hushtally_curator.columns import Codes, Floats
from hushtally_federated.rows import Rows, Table, Task, fields_to_json, read_rows
from hushtally_files.paths import replacing

FORMAT = 1


@dataclass(frozen=True)
class Guarantee:
    epsilon: float
    delta: float
    unit: str
    """What ε covers: a row, a person or a client."""
    trust: str
    """local: against everyone outside the site. central: against all but the coordinator."""


@dataclass(frozen=True)
class Score:
    rows: int
    accuracy: float
    auc: float | None
    """For more than two classes, the mean of each against the rest. None if only one occurs."""


class Model(ABC):
    """It holds nothing but the dataset file's columns and what `promise` covers."""

    _KIND: ClassVar[str]

    def __init__(self, task: Task, promise: Guarantee) -> None:
        self._task, self.promise = task, promise

    @property
    def label(self) -> str:
        return self._task.label.name

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(each.name for each in self._task.inputs)

    @property
    def classes(self) -> tuple[str, ...]:
        return self._task.classes

    def predict(self, table: Table, decimal: str | None = None) -> pd.DataFrame:
        """For each row, `prediction`, and the chance of each class as `p_CLASS`."""
        rows = read_rows(table, self._task.inputs, decimal or self._task.decimal)
        chances = self.probabilities(rows.cells)
        found = pd.DataFrame(chances, columns=[f"p_{name}" for name in self.classes])
        found.insert(0, "prediction", np.array(self.classes, object)[chances.argmax(axis=1)])
        return found.set_axis(table.index) if isinstance(table, pd.DataFrame) else found

    def score(self, table: Table, decimal: str | None = None) -> Score:
        """On the rows that have a label. No ε covers these figures."""
        return self.score_rows(read_test(table, self._task, decimal))

    def save(self, path: str | PathLike[str]) -> None:
        """As JSON, all or nothing."""
        task = self._task
        kept = {
            "format": FORMAT,
            "kind": self._KIND,
            "promise": vars(self.promise),
            "label": fields_to_json([task.label])[0],
            "inputs": fields_to_json(task.inputs),
            "decimal": task.decimal,
        }
        with replacing(Path(path)) as file:
            file.write(json.dumps(kept | self._to_json(), allow_nan=False).encode() + b"\n")

    def score_rows(self, rows: Rows) -> Score:
        cells, labels = rows.labelled(self._task)
        return score_of(self.probabilities(cells), labels)

    @abstractmethod
    def probabilities(self, cells: Floats) -> Floats: ...

    @abstractmethod
    def _to_json(self) -> dict[str, Any]: ...


def read_test(table: Table, task: Task, decimal: str | None = None) -> Rows:
    rows = read_rows(table, (*task.inputs, task.label), decimal or task.decimal)
    if not len(rows.labelled(task)[1]):
        raise InputError(f"No row to test on has a {task.label.name}. Give some that do.")
    return rows


def score_of(chances: Floats, labels: Codes) -> Score:
    present = np.unique(labels)
    aucs = [auc_of(chances[:, each], labels == each) for each in present if len(present) > 1]
    right = float((chances.argmax(axis=1) == labels).mean())
    return Score(len(labels), right, float(np.mean(aucs)) if aucs else None)


def auc_of(scores: Floats, truth: np.ndarray) -> float:
    """The chance that a true case outscores a false one. A tie counts as half."""
    true, false = int(truth.sum()), int((~truth).sum())
    return float((rankdata(scores)[truth].sum() - true * (true + 1) / 2) / (true * false))
