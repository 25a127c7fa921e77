"""sites itemsets and sites join."""

from argparse import Namespace
from pathlib import Path

from hushtally_cli import site_flags, site_models
from hushtally_cli.arguments import Commands, add_group, between
from hushtally_cli.printing import pick, show, show_result, warn
from hushtally_files.output import as_table, printable, privacy_cost

RULE_ROWS = 20


def register(commands: Commands) -> None:
    group = add_group(commands, "sites", "learn from several sites without pooling their rows")
    summary = "find the items that are most often together, and rules between them"
    parser = site_flags.add_sites_command(group, "itemsets", _itemsets, summary, rows=True)
    site_flags.add_places(parser)
    site_flags.add_baskets(parser, required=True)
    add = parser.add_argument
    add("--top", metavar="K", type=between(1, 1000), default=20, help="how many (default 20)")
    add("--max-length", metavar="N", type=between(1, 8), default=8, help="of one (default 8)")
    add(
        "--min-confidence",
        metavar="P",
        type=between(0.0, 1.0),
        default=0.5,
        help="of a rule (default 0.5)",
    )
    add("--schema", metavar="S", type=Path, help="a dataset file, for its budget")

    site_models.register(group)

    summary = "take part, as one site, in a study on another machine"
    parser = site_flags.add_sites_command(group, "join", _join, summary)
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="this site's file, or its dataset file")
    add("--to", metavar="HOST:PORT", required=True, help="the coordinator's --listen")
    add("--schema", metavar="S", type=Path, help="the dataset file with the columns")
    site_flags.add_baskets(parser, required=False)
    add(
        "--trust",
        choices=("local", "central"),
        default="local",
        help="central lets updates leave with no noise, into a secure sum (default local)",
    )
    add("--max-epsilon", metavar="E", type=between(1e-3, 1e4), default=1e4, help="for the study")
    add("--name", help="what the coordinator calls this site (default: its file's name)")
    add("--ca-file", metavar="FILE", type=Path, help="to check the coordinator's certificate")
    add("--insecure", action="store_true", help="allow plaintext beyond loopback")
    site_flags.add_timeout(add, "for the coordinator to start")

    parser = site_flags.add_sites_command(
        group, "budget", _budget, "show what each site has left", rows=True
    )
    add = parser.add_argument
    add("files", metavar="FILE", type=Path, nargs="+", help="each site's file")
    add("--schema", metavar="S", type=Path, help="the dataset file that they share")


def _budget(args: Namespace) -> None:
    from hushtally_federated import site_budget

    found = [site_budget(file, args.schema) for file in args.files]
    columns = "name epsilon spent remaining delta spent_delta remaining_delta"
    rows = [[name, *(f"{x:.10g}" for x in rest)] for name, *rest in pick(found, columns)]
    header = ("site", "ε in all", "spent", "left", "δ in all", "spent", "left")
    show(args.format, {"sites": found}, as_table(header, rows), found, columns)
    for each in found:
        for warning in each.warnings:
            warn(f"{each.name}: {warning}")


def _itemsets(args: Namespace) -> None:
    from hushtally_federated import find_itemsets

    names = ("epsilon", "top", "basket", "item", "max_length", "min_confidence", "schema")
    found = find_itemsets(
        site_flags.places_of(args), args.items, **{name: getattr(args, name) for name in names}
    )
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
        f" everyone outside its site.\n{site_flags.payment(found)}",
    ]
    show_result(args.format, found, lambda: "\n\n".join(parts))


def _join(args: Namespace) -> None:
    from hushtally_federated import join

    names = ("schema", "items", "basket", "item", "trust", "name", "ca_file", "insecure", "timeout")
    options = {name: getattr(args, name) for name in names}
    done = join(
        args.file, args.to, key=site_flags.site_key(), max_epsilon=args.max_epsilon, **options
    )
    cost = privacy_cost(done.epsilon, done.delta)
    text = f"{done.name} paid {cost} for `sites {done.study}`, under {done.trust} trust."
    text += f" ε left: {done.remaining:.10g}."
    show(args.format, done, printable(text))
