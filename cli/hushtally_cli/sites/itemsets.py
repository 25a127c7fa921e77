"""`hushtally sites itemsets`: finds frequent itemsets and association rules."""

from argparse import Namespace
from pathlib import Path

from hushtally_cli.arguments import Commands, between
from hushtally_cli.printing import show_result
from hushtally_cli.sites.flags import (
    add_baskets,
    add_locations,
    add_sites_command,
    given,
    report_payment,
    sites_of,
)
from hushtally_files.output import as_table

RULE_ROWS = 20


def register(group: Commands) -> None:
    summary = "find the items that are most often together, and rules between them"
    parser = add_sites_command(group, "itemsets", _itemsets, summary, rows=True)
    add_locations(parser)
    add_baskets(parser, required=True)
    add = parser.add_argument
    add("--top", metavar="K", type=between(1, 1000), default=20, help="sets to find (default 20)")
    add("--max-length", metavar="N", type=between(1, 8), default=8, help="most items in a set (8)")
    text = "the lowest confidence of a rule that is shown (default 0.5)"
    add("--min-confidence", metavar="P", type=between(0.0, 1.0), default=0.5, help=text)
    add("--schema", metavar="S", type=Path, help="a dataset file, for its budget")


def _itemsets(args: Namespace) -> None:
    from hushtally_federated import find_itemsets

    names = ("epsilon", "top", "basket", "item", "max_length", "min_confidence", "schema")
    found = find_itemsets(sites_of(args), args.items, **given(args, *names))
    sets = [[", ".join(s.items), s.support, f"{s.low:,} to {s.high:,}"] for s in found.itemsets]
    rules = [
        [f"{', '.join(rule.given)} → {rule.then}", f"{rule.confidence:.0%}", f"{rule.lift:.2f}"]
        for rule in found.rules
    ]
    parts = [
        as_table(("items", "baskets", "95% interval"), sets),
        *[as_table(("rule", "confidence", "lift"), rules[:RULE_ROWS])] * bool(rules),
        *[f"--format json has all {len(rules):,} rules."] * (len(rules) > RULE_ROWS),
        f"Of about {found.baskets:,} baskets. ε = {found.epsilon:g} covers one basket, against"
        f" everyone outside its site.\n{report_payment(found)}",
    ]
    show_result(args.format, found, lambda: "\n\n".join(parts))
