"""Loads a saved model of either kind, and checks where a model may be saved."""

import json
import os
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hushtally_core.errors import HushtallyError, InputError
from hushtally_core.textfile import read_text
from hushtally_federated.models import FORMAT, Guarantee, Model
from hushtally_federated.rows import Task, fields_from_json
from hushtally_federated.trees.tree import Tree

FILE_NAME = "model.json"


def check_model_path(path: Path) -> None:
    """Refuses, before any ε is spent, a path that is not writable or holds some other file."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written. Name a file, in a folder that exists.")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if not file.read(12).startswith(b'{"format": '):
                raise InputError(f"{path} exists, and is not a model. Name another file.")


def load_model(path: str | PathLike[str], module: Callable[..., Any] | None = None) -> Model:
    """Loads a model from its file or folder. Give `module` if it was trained with your own."""
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    text = read_text(file)
    try:
        stored = json.loads(text)
        if stored["format"] != FORMAT:
            raise HushtallyError(
                f"{file} has format {stored['format']!r:.20}, and this hushtally reads format"
                f" {FORMAT}. Upgrade hushtally."
            )
        *inputs, label = fields_from_json([*stored["inputs"], stored["label"]])
        task = Task(tuple(inputs), label, {".": ".", ",": ","}[stored["decimal"]])
        model: Model
        if stored["kind"] == "tree":
            model = Tree.from_json(task, Guarantee(**stored["promise"]), stored)
        else:
            from hushtally_federated.training.neural_net import NeuralNet  # needs PyTorch

            model = NeuralNet.from_json(task, Guarantee(**stored["promise"]), stored, module)
        model.probabilities(np.full((1, len(inputs)), np.nan))  # A damaged model fails here.
    except HushtallyError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(
            f"{file} is not a model, or is damaged. Give the --out of sites tree or train."
        ) from None
    return model
