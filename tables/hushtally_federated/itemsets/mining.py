"""Frequent itemsets and association rules, over several sites' baskets."""

from dataclasses import dataclass
from itertools import combinations
from os import PathLike
from pathlib import Path

from hushtally_core.errors import require
from hushtally_curator.schema import read_schema
from hushtally_federated.baskets import BasketReader, Items
from hushtally_federated.itemsets.responder import ItemsetResponder
from hushtally_federated.itemsets.search import SCREENS, Found, Key, Search, ranked
from hushtally_federated.sites.federation import Payer
from hushtally_federated.sites.locations import Sites, Trial
from hushtally_federated.sites.site import Terms
from hushtally_federated.studies import paid_sites
from hushtally_files.tabular import Rows, Tabular

MAX_TOP = 1000


@dataclass(frozen=True)
class Itemset:
    items: tuple[str, ...]
    support: int
    """The noisy number of baskets with all of `items`. `low` to `high` is its 95% interval."""
    low: int
    high: int


@dataclass(frozen=True)
class Rule:
    given: tuple[str, ...]
    then: str
    support: int
    confidence: float
    """The fraction of the baskets with `given` that also contain `then`."""
    lift: float
    """The confidence divided by the fraction of all baskets that contain `then`."""


@dataclass(frozen=True)
class Itemsets(Tabular):
    itemsets: tuple[Itemset, ...]
    rules: tuple[Rule, ...]
    baskets: int
    epsilon: float
    sites: int
    trial: bool
    paid: tuple[Payer, ...]
    warnings: tuple[str, ...]

    def to_rows(self) -> Rows:
        rows = [[", ".join(s.items), s.support, s.low, s.high] for s in self.itemsets]
        return ["items", "support", "low", "high"], rows


def find_itemsets(
    sites: Sites,
    items: Items,
    *,
    epsilon: float,
    top: int = 20,
    basket: str | None = None,
    item: str | None = None,
    max_length: int = len(SCREENS),
    min_confidence: float = 0.5,
    schema: str | PathLike[str] | None = None,
) -> Itemsets:
    """`items` is the public item list, or its file. `schema` sets only the budget and person."""
    require("top", top, 1, MAX_TOP)
    require("max_length", max_length, 1, len(SCREENS))
    require("min_confidence", min_confidence, 0.0, 1.0)
    read, shared = BasketReader(items, basket, item), read_schema(Path(schema)) if schema else None
    study = {"kind": "itemsets", "epsilon": epsilon, "public": read.public}
    with paid_sites(sites, study, read, shared, Terms(ItemsetResponder)) as federation:
        found = Search(federation, epsilon).run(len(read.items), top, max_length)
    best, reach = ranked(found.supports)[:top], 1.96 * found.deviation
    itemsets = tuple(
        Itemset(
            tuple(read.items[each] for each in key),
            *(round(max(found.supports[key] + shift, 0)) for shift in (0, -reach, reach)),
        )
        for key in best
    )
    unsure = sum(each.low == 0 for each in itemsets)
    warning = f"{unsure} of these can't be told from zero. Lower --top, or raise --epsilon."
    return Itemsets(
        itemsets,
        _rules(found, best, read.items, min_confidence),
        round(max(found.baskets, *found.supports.values())),
        float(epsilon),
        len(federation),
        isinstance(sites, Trial),
        tuple(federation.payers),
        (warning,) * bool(unsure),
    )


def _rules(found: Found, keys: list[Key], names: list[str], least: float) -> tuple[Rule, ...]:
    """Association rules, from the itemsets whose support exceeds three standard deviations."""
    rules, baskets = [], max(found.baskets, *found.supports.values())
    for key in keys:
        support = found.supports[key]
        for given in combinations(key, len(key) - 1):
            (then,) = set(key) - set(given)
            if given and support > 3 * found.deviation:
                confidence = support / found.supports[given]
                lift = confidence * baskets / found.supports[then,]
                named = tuple(names[each] for each in given)
                rules.append(Rule(named, names[then], round(support), confidence, lift))
    kept = (rule for rule in rules if rule.confidence >= least)
    return tuple(sorted(kept, key=lambda rule: -rule.confidence))
