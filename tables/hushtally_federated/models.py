"""What trees and networks share: predicting, scoring, and their file."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from hushtally_core.errors import HushtallyError, InputError
from hushtally_core.textfile import read_text
from hushtally_curator.columns import Codes, Floats
from hushtally_federated.rows import Problem, Rows, Table, describe, described, read_rows
from hushtally_files.paths import replacing

FORMAT = 1
FILE_NAME = "model.json"


@dataclass(frozen=True)
class Promise:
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

    def __init__(self, problem: Problem, promise: Promise) -> None:
        self._problem, self.promise = problem, promise

    @property
    def label(self) -> str:
        return self._problem.label.name

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(each.name for each in self._problem.inputs)

    @property
    def classes(self) -> tuple[str, ...]:
        return self._problem.classes

    def predict(self, table: Table, decimal: str | None = None) -> pd.DataFrame:
        """For each row, `prediction`, and the chance of each class as `p_CLASS`."""
        rows = read_rows(table, self._problem.inputs, decimal or self._problem.decimal)
        chances = self._chances(rows.cells)
        found = pd.DataFrame(chances, columns=[f"p_{name}" for name in self.classes])
        found.insert(0, "prediction", np.array(self.classes, object)[chances.argmax(axis=1)])
        return found.set_axis(table.index) if isinstance(table, pd.DataFrame) else found

    def score(self, table: Table, decimal: str | None = None) -> Score:
        """On the rows that have a label. No ε covers these figures."""
        return self._score(read_test(table, self._problem, decimal))

    def save(self, path: str | PathLike[str]) -> None:
        """As JSON, all or nothing."""
        problem = self._problem
        kept = {
            "format": FORMAT,
            "kind": self._KIND,
            "promise": vars(self.promise),
            "label": describe([problem.label])[0],
            "inputs": describe(problem.inputs),
            "decimal": problem.decimal,
        }
        with replacing(Path(path)) as file:
            file.write(json.dumps(kept | self._stored(), allow_nan=False).encode() + b"\n")

    def _score(self, rows: Rows) -> Score:
        cells, labels = rows.labelled(self._problem)
        return score_of(self._chances(cells), labels)

    @abstractmethod
    def _chances(self, cells: Floats) -> Floats: ...

    @abstractmethod
    def _stored(self) -> dict[str, Any]: ...


def read_test(table: Table, problem: Problem, decimal: str | None = None) -> Rows:
    rows = read_rows(table, (*problem.inputs, problem.label), decimal or problem.decimal)
    if not len(rows.labelled(problem)[1]):
        raise InputError(f"No row to test on has a {problem.label.name}. Give some that do.")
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


def check_model_path(path: Path) -> None:
    """Before any ε is spent. It may replace only another model."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written. Name a file, in a folder that exists.")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if not file.read(12).startswith(b'{"format": '):
                raise InputError(f"{path} exists, and is not a model. Name another file.")


def load_model(path: str | PathLike[str], module: Callable[..., Any] | None = None) -> Model:
    """From a model's file or folder. `module` is the one that it was trained with, if any."""
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    text = read_text(file)
    try:
        kept = json.loads(text)
        if kept["format"] != FORMAT:
            raise HushtallyError(
                f"{file} has format {kept['format']!r:.20}, and this hushtally reads format"
                f" {FORMAT}. Upgrade hushtally."
            )
        *inputs, label = described([*kept["inputs"], kept["label"]])
        problem = Problem(tuple(inputs), label, {".": ".", ",": ","}[kept["decimal"]])
        model: Model
        if kept["kind"] == "tree":
            from hushtally_federated.trees.tree import Tree

            model = Tree.restored(problem, Promise(**kept["promise"]), kept)
        else:
            from hushtally_federated.training.network import Net  # slow to load

            model = Net.restored(problem, Promise(**kept["promise"]), kept, module)
        model._chances(np.full((1, len(inputs)), np.nan))
    except HushtallyError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(
            f"{file} is not a model, or is damaged. Give the --out of sites tree or train."
        ) from None
    return model
