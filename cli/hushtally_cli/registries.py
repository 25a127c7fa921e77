"""The `init`, `check` and `audit` commands."""

import shlex
from argparse import Namespace
from pathlib import Path

from hushtally_cli.arguments import Commands, add_command, between
from hushtally_cli.printing import show, warn
from hushtally_core.errors import InputError
from hushtally_core.exposure import exposure
from hushtally_core.registry import load_registry
from hushtally_files.output import as_table, rounded_up


def register(commands: Commands) -> None:
    parser = add_command(commands, "init", _init, "write a starter registry")
    parser.add_argument(
        "file", metavar="FILE", nargs="?", type=Path, default="metrics.toml", help="metrics.toml"
    )

    summary = "validate a registry, and show what each metric reveals"
    parser = add_command(commands, "check", _check, summary, rows=True)
    parser.add_argument("registry", metavar="REGISTRY", help="the file of metrics")

    summary = "sample each metric's mechanism, and test its privacy claim"
    parser = add_command(commands, "audit", _audit, summary, rows=True)
    parser.add_argument("registry", metavar="REGISTRY", help="the file of metrics")
    parser.add_argument(
        "--samples",
        metavar="N",
        type=between(100, 10_000_000),
        default=200_000,
        help="reports of each value; more gives a tighter bound (default %(default)s)",
    )


def _init(args: Namespace) -> None:
    from importlib.resources import files

    try:
        with args.file.open("x", encoding="utf-8") as file:
            file.write((files("hushtally_core") / "starter.toml").read_text("utf-8"))
    except FileExistsError:
        raise InputError(f"{args.file} exists already. Choose another name.") from None
    except OSError as error:
        raise InputError(
            f"{args.file} cannot be written: {error.strerror}. Check the folder."
        ) from None
    then = f"hushtally check {shlex.quote(str(args.file))}"
    show(args.format, {"file": str(args.file)}, f"Wrote {args.file}. Edit it, then run: {then}")


def _check(args: Namespace) -> None:
    registry = load_registry(args.registry)
    found = [exposure(metric) for metric in registry.values()]
    rows = [
        [
            *(each.metric, each.mechanism, rounded_up(each.epsilon)),
            f"{each.max_reports:,} per {each.period}",
            f"{rounded_up(each.lifetime_epsilon)} per value, for life"
            if each.lifetime_epsilon
            else f"{rounded_up(each.period_epsilon)} per {each.period}",
            each.bytes,
        ]
        for each in found
    ]
    values = [[name, metric.kind.description] for name, metric in registry.items()]
    header = ("metric", "mechanism", "ε per report", "most reports", "most ε per device", "bytes")
    table = (
        f"{as_table(header, rows, text_columns=2)}\n\n"
        f"{as_table(('metric', 'values'), values, text_columns=2)}\n\n"
        "ε covers a report's value. It does not hide that a device reported, or how often.\n"
        "A device's ε adds up over metrics and periods."
    )
    if any(each.lifetime_epsilon for each in found):
        table += "\nA device's RAPPOR reports can be linked, and a change of value can be seen."
    columns = "metric mechanism epsilon max_reports period period_epsilon lifetime_epsilon bytes"
    show(args.format, {"app": registry.app, "metrics": found}, table, found, columns)
    for each in found:
        if each.warning:
            warn(each.warning)


def _audit(args: Namespace) -> int:
    from tqdm import tqdm

    from hushtally_analysis import audit

    metrics = load_registry(args.registry).values()
    found = [
        audit(m, args.samples) for m in tqdm(metrics, unit=" metrics", leave=False, disable=None)
    ]
    rows = [
        [each.metric, rounded_up(each.epsilon), each.lower_bound, each.passed] for each in found
    ]
    table = as_table(("metric", "claimed ε", "measured ε is at least", "passed"), rows)
    show(args.format, {"metrics": found}, table, found, "metric epsilon lower_bound passed")
    for each in found:
        if not each.passed:
            warn(f"{each.metric}: {each.problem} Do not ship this build.")
    return int(not all(each.passed for each in found))
