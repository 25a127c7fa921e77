"""`hushtally sites budget`: shows what each site has left to spend."""

from argparse import Namespace
from pathlib import Path

from hushtally_cli.arguments import Commands
from hushtally_cli.printing import pick, show, warn
from hushtally_cli.sites.flags import (
    add_sites_command,
)
from hushtally_files.output import as_table


def register(group: Commands) -> None:
    parser = add_sites_command(group, "budget", _budget, "show what each site has left", rows=True)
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
