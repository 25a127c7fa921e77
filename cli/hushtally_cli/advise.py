"""`hushtally advise`: recommends a protection for a table."""

import sys
import textwrap
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path

from hushtally_cli.arguments import Commands, add_command, between
from hushtally_cli.printing import show, warn
from hushtally_cli.sites.flags import given
from hushtally_core.errors import InputError
from hushtally_files.output import printable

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
    parser = add_command(commands, "advise", _advise, "recommend a protection, and say why")
    parser.set_defaults(extra="demo")
    add = parser.add_argument
    for name, (kind, question) in _QUESTIONS.items():
        add(f"--{name}", metavar="WHAT" if name == "want" else "N", type=kind, help=question)
    text = "the most to spend, on one answer for every column (default 1)"
    add("--epsilon", metavar="E", type=between(0.1, 100.0), default=1.0, help=text)
    add(
        "--categories", metavar="D", type=between(2, 10_000), help="values in a column (default 10)"
    )
    add("--evaluation", metavar="FILE", type=Path, help="decide by this page or JSON of `evaluate`")
    text = "with --evaluation, the most that a membership attack may score (default 0.6)"
    add("--max-membership", metavar="AUC", type=between(0.5, 1.0), help=text)


def _advise(args: Namespace) -> None:
    from hushtally_evaluation import advise, advise_from

    idle = ("people", "columns", "categories") if args.evaluation else ("max_membership",)
    if extra := given(args, *idle):
        flag = f"--{next(iter(extra)).replace('_', '-')}"
        raise InputError(f"{flag} is not used with{'out' * (not args.evaluation)} --evaluation.")
    if args.evaluation:
        found = advise_from(
            args.evaluation, **given(args, "holders", "want", "epsilon", "max_membership")
        )
    else:
        _ask_the_rest(args)
        found = advise(**given(args, *_QUESTIONS, "epsilon", "categories"))
    noisy = found.method in ("local", "central")
    kind = " differential privacy, ε" if noisy else f", {found.method[0]}"
    parts = [
        f"Use {found.method}{kind} = {found.parameter:g}.",
        textwrap.fill(printable(found.reason), 100, break_long_words=False, break_on_hyphens=False),
        textwrap.fill(f"Expected error: {found.error:.2g}. That is {found.error_means}.", 100),
        "\n".join(f"    {printable(command)}" for command in found.commands),
    ]
    show(args.format, found, "\n\n".join(parts))
    warn(*found.warnings)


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
