"""What the `sites` commands share: flags for where the sites are, and the report of payments."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hushtally_cli.arguments import Commands, Parser, add_command, between
from hushtally_cli.printing import warn
from hushtally_core.errors import InputError
from hushtally_files.output import counted, printable

if TYPE_CHECKING:
    from hushtally_federated.itemsets.mining import Itemsets
    from hushtally_federated.results import Learned
    from hushtally_federated.sites.locations import Sites


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            warn(record.getMessage())
        else:
            print(printable(record.getMessage()), file=sys.stderr, flush=True)


def add_sites_command(
    commands: Commands,
    name: str,
    run: Callable[[Namespace], None],
    summary: str,
    *,
    rows: bool = False,
) -> Parser:
    """Adds a command that needs the `sites` extra, and prints the sites' log to standard error."""

    def logged(args: Namespace) -> None:
        log, handler = logging.getLogger("hushtally.sites"), _ToStderr()
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            run(args)
        finally:
            log.removeHandler(handler)

    parser = add_command(commands, name, logged, summary, rows=rows)
    parser.set_defaults(extra="sites")
    return parser


def add_locations(parser: Parser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", type=Path, nargs="*", help="each site's file, or its dataset file")
    add("--epsilon", metavar="E", type=between(1e-3, 1e4), required=True, help="each site pays it")
    add = parser.add_argument_group("a trial, which charges no ledger").add_argument
    add("--split", metavar="N", type=between(1, 10_000), help="divide one file into N sites")
    add(
        "--dirichlet",
        metavar="ALPHA",
        type=between(0.01, 1e6),
        help="skew the classes; 0.3 is high",
    )
    add = parser.add_argument_group("sites on other machines, in place of FILE").add_argument
    add("--listen", metavar="HOST:PORT", help="the address that the sites join")
    add("--sites", metavar="N", type=between(1, 500), help="how many sites to wait for")
    add("--tls-cert", metavar="FILE", type=Path, help="the certificate chain, in PEM form")
    add("--tls-key", metavar="FILE", type=Path, help="its private key")
    add("--insecure", action="store_true", help="beyond loopback, require neither TLS nor a key")
    add_timeout(add, "for them to join, and for each answer")


def add_timeout(add: Callable[..., object], purpose: str) -> None:
    text = f"to wait {purpose} (default 600)"
    add("--timeout", metavar="SECONDS", type=between(0.1, 1e6), default=600.0, help=text)


def add_baskets(parser: Parser, *, required: bool) -> None:
    add = parser.add_argument
    add("--items", metavar="F", type=Path, required=required, help="the public items, one a line")
    add("--basket", metavar="COLUMN", help="for a table with a row for each item of a basket")
    add("--item", metavar="COLUMN", help="that table's column of items")


def add_task(parser: Parser) -> None:
    add = parser.add_argument
    add("--schema", metavar="S", type=Path, required=True, help="the dataset file with the columns")
    add("--label", metavar="C", required=True, help="the column to predict")


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """Those of the named flags that have a value, as keyword arguments."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def site_key() -> str | None:
    return os.environ.get("HUSHTALLY_SITE_KEY") or None


def sites_of(args: Namespace) -> "Sites":
    from hushtally_federated import Network, Trial

    if args.dirichlet and not args.split:
        raise InputError("--dirichlet sets how unevenly a file is split. Give --split too.")
    if args.listen or args.sites:
        if args.files or args.split or not (args.listen and args.sites):
            raise InputError("For sites on other machines, give --listen and --sites, and no FILE.")
        options = given(args, "tls_cert", "tls_key", "insecure", "timeout")
        return Network(args.listen, args.sites, key=site_key(), **options)
    if args.tls_cert or args.tls_key or args.insecure:
        raise InputError("TLS is for sites on other machines. Give --listen and --sites.")
    if not args.files:
        raise InputError("Give each site's FILE, or --listen and --sites.")
    if args.split and len(args.files) > 1:
        raise InputError("--split divides one file. Give only one, or leave --split out.")
    return Trial(args.files[0], args.split, args.dirichlet) if args.split else list(args.files)


def report_payment(found: "Itemsets | Learned") -> str:
    warn(*found.warnings)
    if found.trial:
        warn("This was a trial, so no ledger was charged. If you publish it, its ε is spent too.")
        return f"It was learned from {counted(found.sites, 'trial site')}."
    left = ", ".join(f"{each.name} {each.remaining:.10g}" for each in found.paid)
    return printable(f"{counted(found.sites, 'site')} paid for it. ε left: {left}.")
