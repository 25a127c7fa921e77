"""evaluate and advise."""

import shlex
import sys
import textwrap
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hushtally_cli import site_flags
from hushtally_cli.arguments import Commands, add_command, between, several
from hushtally_cli.printing import page_line, show, show_result, warn
from hushtally_cli.table.files import items
from hushtally_core.errors import InputError
from hushtally_files.output import as_table, printable

_LEGEND = """\
NCP          the detail lost from the rows, from 0 to 1
query error  the part of the rows that counts put in the wrong cell
AUC          the model's quality; 0.5 is guessing
member       the AUC of the best attack on who was in the rows; by model: with the model alone
attribute    the gain in guessing a member's {sensitive}
property     how often a shift in that column's mix was told; 0.5 is guessing"""
_WANTS = ("statistics", "model", "rows")


def _want(text: str) -> str:
    if text not in _WANTS:
        raise ArgumentTypeError(f"give one of {', '.join(_WANTS)}, not {text!r}")
    return text


_QUESTIONS: dict[str, tuple[Callable[[str], object], str]] = {
    "holders": (between(0, 10_000), "who may see raw data: 0 (no one), 1, or a number of sites"),
    "want": (_want, "what is wanted: statistics, model or rows"),
    "people": (between(1, 10**12), "how many people there are"),
    "columns": (between(1, 100), "how many columns; for rows, those that others could know"),
}


def register(commands: Commands) -> None:
    summary = "measure what each protection costs on your table, and what still leaks"
    parser = site_flags.add_sites_command(commands, "evaluate", _evaluate, summary, rows=True)
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="CSV, TSV or Parquet; may be gzipped")
    site_flags.add_problem(parser)
    add("--sensitive", metavar="C", required=True, help="the column that should stay unknown")
    add("--quasi", metavar="A,B", action="append", help="that others could know (all the rest)")
    for flag, parse, text in (
        ("--k", between(2, 20_000), "for k-anonymity (default 5,25,100)"),
        ("--l", between(1.0, 1e4), "for l-diversity (default 2)"),
        ("--t", between(0.0, 1.0), "for t-closeness (default 0.2)"),
        ("--epsilon", between(0.1, 100.0), "for central and local noise (default 0.3,1,3,10,30)"),
    ):
        add(flag, metavar=f"{flag[2].upper()},…", help=text, **several(parse, spaces=False))
    add("--rows", metavar="N", type=between(25, 20_000), help="in each release (default 2000)")
    add("--runs", metavar="N", type=between(2, 100), help="default 5")
    add("--shadows", metavar="N", type=between(2, 100), help="the attacker's models (default 10)")
    add("--canaries", metavar="N", type=between(0, 20_000), help="odd rows to plant (default 0)")
    text = "the page of plots (default %(default)s)"
    add("--out", metavar="FILE", type=Path, default="hushtally-evaluation.html", help=text)

    parser = add_command(commands, "advise", _advise, "recommend a protection, and say why")
    parser.set_defaults(extra="demo")
    add = parser.add_argument
    for name, (kind, question) in _QUESTIONS.items():
        add(f"--{name}", metavar="WHAT" if name == "want" else "N", type=kind, help=question)
    text = "the most to spend, on one answer for every column (default 1)"
    add("--epsilon", metavar="E", type=between(0.1, 100.0), default=1.0, help=text)
    add("--categories", metavar="D", type=between(2, 10_000), help="in a column (default 10)")
    add("--evaluation", metavar="FILE", type=Path, help="decide by this page or JSON of `evaluate`")
    add("--max-membership", metavar="AUC", type=between(0.5, 1.0), help="with that (default 0.6)")


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _evaluate(args: Namespace) -> None:
    from hushtally_evaluation import evaluate

    options = _given(args, "k", "l", "t", "epsilon", "rows", "runs", "shadows", "canaries")
    quasi = args.quasi and items(*args.quasi)
    found = evaluate(
        args.file, args.schema, args.label, args.sensitive, quasi=quasi, page=args.out, **options
    )
    header = ["protection", "NCP", "query error", "AUC", "member", "by model", "ε allows"]
    header += ["canary"] * bool(found.canaries) + ["attribute", "property"]
    rows = []
    for each in found.methods:
        values = [each.ncp, each.query_error, each.auc, each.membership_auc]
        values += [
            each.model_membership_auc,
            each.most_auc,
            *[each.canary_auc] * bool(found.canaries),
        ]
        rows.append(
            [
                each.method + ("" if each.parameter is None else f" {each.parameter:g}"),
                *(None if value is None else f"{value:.3f}" for value in values),
                f"{each.attribute_accuracy - each.attribute_baseline:+z.3f}",
                f"{each.property_accuracy:.2f}",
            ]
        )
    parts = [
        as_table(header, rows),
        f"Means of {found.runs} runs on {found.rows:,} rows, for the owner only."
        " Nothing was charged.",
        _LEGEND.format(sensitive=printable(found.sensitive)),
        f"To choose one: hushtally advise {printable(shlex.quote(f'--evaluation={args.out}'))}"
        f"\n{page_line(args.out)}",
    ]
    show_result(args.format, found, lambda: "\n\n".join(parts))
    if args.format == "csv":
        warn("These figures come from the true rows, so they are for the owner only.")
    for warning in found.warnings:
        warn(warning)


def _advise(args: Namespace) -> None:
    from hushtally_evaluation import advise, advise_from

    idle = ("people", "columns", "categories") if args.evaluation else ("max_membership",)
    if extra := _given(args, *idle):
        flag = f"--{next(iter(extra)).replace('_', '-')}"
        raise InputError(f"{flag} is not used with{'out' * (not args.evaluation)} --evaluation.")
    if args.evaluation:
        found = advise_from(
            args.evaluation, **_given(args, "holders", "want", "epsilon", "max_membership")
        )
    else:
        _ask_the_rest(args)
        found = advise(**_given(args, *_QUESTIONS, "epsilon", "categories"))
    noisy = found.method in ("local", "central")
    title = (
        f"{found.method} differential privacy, ε" if noisy else f"{found.method}, {found.method[0]}"
    )
    parts = [
        f"Use {title} = {found.parameter:g}.",
        textwrap.fill(printable(found.reason), 100, break_long_words=False, break_on_hyphens=False),
        textwrap.fill(f"Expected error: {found.error:.2g}. That is {found.error_means}.", 100),
        "\n".join(f"    {printable(command)}" for command in found.commands),
    ]
    show(args.format, found, "\n\n".join(parts))
    for warning in found.warnings:
        warn(warning)


def _ask_the_rest(args: Namespace) -> None:
    missing = [name for name in _QUESTIONS if getattr(args, name) is None]
    problem = f"Give {', '.join(f'--{name}' for name in missing)}; or give --evaluation."
    for name in missing:
        kind, question = _QUESTIONS[name]
        while getattr(args, name) is None:
            if not sys.stdin.isatty():
                raise InputError(problem)
            print(f"Say {question}: ", end="", file=sys.stderr, flush=True)
            if not (line := sys.stdin.readline()):
                raise InputError(problem)
            try:
                setattr(args, name, kind(line.strip()))
            except ArgumentTypeError as error:
                warn(f"{error}.")
