"""A decision tree, as a model and as rules."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hushtally_curator.columns import Codes, Floats
from hushtally_federated.models import Guarantee, Model
from hushtally_federated.rows import Task
from hushtally_federated.trees.splits import Split


@dataclass(frozen=True)
class Leaf:
    rows: int
    """A noisy count."""
    chances: tuple[float, ...]


@dataclass(frozen=True)
class Fork:
    split: Split
    no: "Node"
    yes: "Node"


Node = Leaf | Fork


@dataclass(frozen=True)
class Path:
    """The path to one leaf: rows that meet all the `conditions` get the `prediction`."""

    conditions: tuple[str, ...]
    prediction: str
    chance: float
    rows: int


class Tree(Model):
    _KIND = "tree"

    def __init__(self, task: Task, promise: Guarantee, root: Node) -> None:
        super().__init__(task, promise)
        self._root = root

    @classmethod
    def from_json(cls, task: Task, promise: Guarantee, stored: dict[str, Any]) -> Self:
        def node(each: dict[str, Any]) -> Node:
            if "chances" in each:
                chances = np.array(each["chances"], float).reshape(len(task.classes))
                return Leaf(int(each["rows"]), tuple(chances.tolist()))
            split = Split(int(each["column"]), each.get("above"), tuple(each.get("among", ())))
            split.holds(np.zeros((1, len(task.inputs))))
            return Fork(split, node(each["no"]), node(each["yes"]))

        return cls(task, promise, node(stored["root"]))

    def rules(self) -> tuple[Path, ...]:
        return tuple(self._paths(self._root, ()))

    def _paths(self, node: Node, conditions: tuple[str, ...]) -> Iterator[Path]:
        if isinstance(node, Leaf):
            best = int(np.argmax(node.chances))
            yield Path(conditions, self.classes[best], node.chances[best], node.rows)
            return
        yes, no = self._words(node.split)
        yield from self._paths(node.yes, (*conditions, yes))
        yield from self._paths(node.no, (*conditions, no))

    def _words(self, split: Split) -> tuple[str, str]:
        field = self._task.inputs[split.column]
        if split.above is None:
            names = [field.categories[each] for each in split.among]
            named = names[0] if len(names) == 1 else f"in {{{', '.join(names)}}}"
            return f"{field.name} is {named}", f"{field.name} is not {named}"
        if (edge := math.nextafter(split.above, math.inf)) in field.bins:
            return f"{field.name} ≥ {edge:.12g}", f"{field.name} < {edge:.12g}"
        return f"{field.name} > {split.above:.12g}", f"{field.name} ≤ {split.above:.12g}"

    def probabilities(self, cells: Floats) -> Floats:
        found = np.empty((len(cells), len(self.classes)))
        waiting: list[tuple[Node, Codes]] = [(self._root, np.arange(len(cells)))]
        while waiting:
            node, places = waiting.pop()
            if isinstance(node, Leaf):
                found[places] = node.chances
            else:
                yes = node.split.holds(cells)[places]
                waiting += [(node.yes, places[yes]), (node.no, places[~yes])]
        return found

    def _to_json(self) -> dict[str, Any]:
        def node(each: Node) -> dict[str, Any]:
            if isinstance(each, Leaf):
                return vars(each)
            split = each.split
            test = {"among": split.among} if split.above is None else {"above": split.above}
            return {"column": split.column, **test, "no": node(each.no), "yes": node(each.yes)}

        return {"root": node(self._root)}
