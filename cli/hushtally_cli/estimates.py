"""estimate."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from hushtally.textfile import read_list
from hushtally_cli.arguments import Commands, add_command, between, iso_date, label_pairs
from hushtally_cli.printing import epsilon, show, warn
from hushtally_files.output import as_table, printable

if TYPE_CHECKING:
    from hushtally_analysis import Result


def register(commands: Commands) -> None:
    summary = "estimate each value's share, with an interval"
    parser = add_command(commands, "estimate", _estimate, summary, rows=True)
    parser.add_argument("metric", metavar="METRIC")
    parser.add_store()
    add = parser.add_argument
    add("--app", metavar="A", help="needed only if two apps have such a metric")
    add("--from", dest="since", metavar="DATE", type=iso_date, help="the first day, in UTC")
    add("--until", metavar="DATE", type=iso_date, help="the last day, included")
    add("--where", metavar="LABEL=VALUE", action="append", help="only reports with this label")
    add(
        "--top",
        metavar="K",
        type=between(1, 10**9),
        default=10,
        help="rows in the table, and the k of the recall (default 10)",
    )
    add("--truth", metavar="FILE", type=Path, help="a table of value,count to score against")
    add("--candidates", metavar="FILE", type=Path, help="strings to decode RAPPOR by, one a line")


def _estimate(args: Namespace) -> None:
    from hushtally_analysis import estimate_stored
    from hushtally_analysis.scores import read_truth
    from hushtally_collector import open_store

    where = label_pairs("--where", args.where)
    truth = read_truth(args.truth) if args.truth else None
    candidates = read_list(args.candidates) if args.candidates else None
    with open_store(args.store) as store:
        result = estimate_stored(
            store,
            args.metric,
            app=args.app,
            since=args.since,
            until=args.until,
            where=where,
            candidates=candidates,
            truth=truth,
            top=args.top,
        )
    show(args.format, result, _table(result, args), result.estimates, "value share raw low high")
    for warning in result.warnings:
        warn(warning)


def _table(result: "Result", args: Namespace) -> str:
    top, versions = args.top, len(result.versions)
    limits = [f"from {args.since}"] * bool(args.since) + [f"until {args.until}"] * bool(args.until)
    scope = "".join(f", {printable(limit)}" for limit in (*(args.where or ()), *limits))
    privacy = f"from {versions} versions, each at ε ≤" if versions > 1 else "each at ε ="
    parts = [
        f"{result.app}/{result.metric}{scope}: {result.reports:,} reports,"
        f" {privacy} {epsilon(result.epsilon)}"
    ]
    rows = [
        [each.value, f"{each.share:.2%}", f"{each.low:.2%} to {each.high:6.2%}"]
        for each in result.estimates[:top]
    ]
    if rows:
        parts.append(as_table(("value", "share", "95% interval"), rows))
    if (more := len(result.estimates) - top) > 0:
        parts[-1] += f"\n... and {more:,} more. Raise --top to see them."
    if rows and (rest := 1 - sum(each.share for each in result.estimates)) > 0.0005:
        parts.append(f"No candidate accounts for the other {rest:.2%}.")
    if result.mae is not None:
        parts.append(
            f"Mean absolute error: {result.mae:.5f}. Top-{top} recall: {result.top_k_recall:.2f}."
        )
    return "\n\n".join(parts)
