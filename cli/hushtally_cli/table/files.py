"""What the commands that read and write whole tables share."""

import csv
import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hushtally_cli.arguments import Parser
from hushtally_cli.printing import warn

if TYPE_CHECKING:
    import pandas


def add_output(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", metavar="FILE", type=Path, required=True, help=".csv or .tsv; add .gz to pack it")
    add("--exact", action="store_true", help="do not guard cells that a spreadsheet would run")


def items(*texts: str) -> list[str]:
    """Set apart by commas. One that holds a comma goes in double quotes."""
    return [
        item.strip()
        for text in texts
        for row in csv.reader([text.replace("\n", " ")], skipinitialspace=True)
        for item in row
        if item.strip()
    ]


def split_names(args: Namespace, *flags: str) -> tuple["pandas.DataFrame", dict[str, Any]]:
    """The table, and the columns that each of these flags names."""
    from hushtally_curator import read_frame

    names = {flag: items(*getattr(args, flag) or ()) for flag in flags}
    expected = dict.fromkeys(name for each in names.values() for name in each)
    return read_frame(args.file, expect=tuple(expected)), names


def write_release(table: "pandas.DataFrame", args: Namespace) -> None:
    from hushtally_curator import write_frame

    if guarded := write_frame(table, args.out, exact=args.exact):
        warn(
            f"{guarded:,} cells begin like a formula, so they got an apostrophe in front."
            " --exact leaves them as they are."
        )


def fields_of(result: Any) -> dict[str, object]:
    """All but its tables."""
    return {f.name: getattr(result, f.name) for f in dataclasses.fields(result) if f.repr}
