"""All that runs where the rows are. It is the same in one process and on Flower.

A site pays for a whole study before it answers anything, and then answers only what that paid for.
It adds noise by its own arithmetic, so no coordinator can get more than the ε that was charged.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from importlib import import_module
from typing import Any, Protocol

from hushtally_core.errors import HushtallyError, InputError
from hushtally_core.limits import require
from hushtally_curator.budget.ledger import BudgetError, Cost
from hushtally_curator.columns import Codes, Floats
from hushtally_curator.schema import exact
from hushtally_federated.sites.accounts import Account

FORMAT = 1  # of studies, questions and answers
PARTS = 10_000  # of a study's ε, in which a question's share is stated
MIN_EPSILON, MAX_EPSILON = 1e-3, 1e4

Study = dict[str, Any]  # JSON: format, kind, epsilon, delta, public, and what the kind adds
Question = dict[str, Any]  # JSON, but for `weights`, which is an array

_DUTIES = {
    "itemsets": "hushtally_federated.itemsets.counting",
    "tree": "hushtally_federated.trees.counting",
    "train": "hushtally_federated.training.updates",
}


class Holding(Protocol):
    """Rows or baskets."""

    @property
    def public(self) -> Any: ...

    @property
    def unit(self) -> str | None:
        """The column of ids that gave each its own entry. None where each row or line has one."""

    def __len__(self) -> int: ...

    def take(self, places: Codes) -> "Holding": ...


class Duty(Protocol):
    """A site's part in one kind of study."""

    def answer(self, question: Question, *, summed: bool) -> Floats: ...


@dataclass(frozen=True)
class Terms:
    """What a site's owner has agreed to."""

    trial: bool = False
    """Nothing is charged, and training may go without its protections."""
    central: bool = False
    """Updates may leave without noise, into a secure sum."""
    most_epsilon: float = MAX_EPSILON
    remote: bool = False
    module: Callable[..., Any] | None = None


class Meter:
    """Shares out a pure ε. Each share may depend on earlier answers, and the sum still holds."""

    def __init__(self, study: Study) -> None:
        self._epsilon, self._left = exact(study["epsilon"]), PARTS

    def spend(self, question: Question, *, summed: bool) -> Fraction:
        parts = question["parts"]
        if summed or type(parts) is not int or not 0 < parts <= self._left:
            raise HushtallyError("The coordinator asked for more than was paid for.")
        self._left -= parts
        return self._epsilon * parts / PARTS


def cost_of(study: Study) -> Cost:
    """A ledger's promise is for a row. A new row changes a client, which is to remove it and add
    another. So a study that covers clients costs what two such steps do.
    """
    epsilon, delta = exact(study["epsilon"]), exact(study["delta"])
    if study.get("unit") != "client":
        return Cost(epsilon, delta)
    return Cost(2 * epsilon, delta * (2 + math.floor(math.exp(min(float(epsilon), 50)))))


def _difference(theirs: Any, own: Any) -> str:
    """Names a column that the two ends declare differently, if there is one."""
    if not (isinstance(theirs, dict) and isinstance(own, dict)):
        return ""
    one, other = ({each["name"]: each for each in side["columns"]} for side in (theirs, own))
    names = [name for name in one | other if one.get(name) != other.get(name)]
    return f" One that differs is {names[0]!r:.60}." if names else ""


class Site:
    def __init__(self, name: str, holding: Holding, account: Account | None, terms: Terms) -> None:
        assert terms.trial == (account is None)
        self.name, self._holding, self._account, self._terms = name, holding, account, terms
        self._offer: tuple[Duty, Cost, str] | None = None
        self._paid: Duty | None = None

    def consider(self, study: Study) -> None:
        """Raises if this site would refuse. It spends nothing, and depends on no row."""
        self._offer = None
        if study["format"] != FORMAT:
            raise HushtallyError("The two ends' versions of hushtally differ. Install the same.")
        require("epsilon", study["epsilon"], MIN_EPSILON, MAX_EPSILON)
        require("delta", study["delta"], 0.0, 0.1)
        if study["public"] != self._holding.public:
            raise InputError(
                f"The columns, items or person of {self.name} differ from the coordinator's. Give"
                " both the same --schema for rows, or the same --items for baskets."
                + _difference(study["public"], self._holding.public)
            )
        duty = import_module(_DUTIES[study["kind"]]).Duty(study, self._holding, self._terms)
        cost = cost_of(study)
        if cost.epsilon > exact(self._terms.most_epsilon) and self._account:
            raise BudgetError(f"The site allows a study ε = {self._terms.most_epsilon:g} at most.")
        named = (study.get(key) for key in ("kind", "label", "trust", "unit"))
        entry = " ".join(map(str, filter(None, named)))
        if self._account:
            self._account.check(cost, f"sites {entry:.200}", self._holding.unit)
        self._offer = duty, cost, f"sites {entry:.200}"

    def pay(self) -> float | None:
        """For the study that was last considered. Returns the ε that is left."""
        if self._offer is None:
            raise HushtallyError("The coordinator has proposed no study.")
        (duty, cost, entry), self._offer, self._paid = self._offer, None, None
        left = self._account.pay(cost, entry, self._holding.unit) if self._account else None
        self._paid = duty
        return float(left.epsilon) if left else None

    def answer(self, question: Question, *, summed: bool = False) -> Floats:
        """`summed` is for the caller to vouch that the answer goes only into a secure sum."""
        if self._paid is None:
            raise HushtallyError("The coordinator asked before the study was paid for.")
        return self._paid.answer(question, summed=summed)
