"""Writes the commands that apply a protection that an evaluation measured."""

import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hushtally_core.errors import InputError
from hushtally_evaluation.advice.rules import (
    LOCAL_COMMANDS,
    NEEDS_DELTA,
    local_warnings,
    split_epsilon,
)
from hushtally_files.paths import dataset_beside

DIVERSE_K = 5  # The k that goes with l-diversity and t-closeness.


def commands_for(
    found: dict[str, Any], method: str, value: float, want: str
) -> tuple[str, tuple[str, ...]]:
    """Returns a note on what to do first, and the commands. `found` is the evaluation's JSON."""
    file = _path(found["file"] or "FILE")
    if method == "local":
        each = split_epsilon(value, len(found["columns"]))
        how = f"Declare a metric for each column, with epsilon = {each:g} and max_reports = 1."
        return how, LOCAL_COMMANDS
    if method != "central":
        how, words = _anonymize(found, file, method, value)
    elif want == "model":
        how, words = NEEDS_DELTA, ["sites", "train", file, "--schema", _path(found["schema"])]
        words += [*_flag("--label", found["label"]), "--epsilon", f"{value:g}", "--out", "model"]
    else:
        how, words = _query(found, value)
    return how, (shlex.join(["hushtally", *words]),)


def command_warnings(commands: Sequence[str], holders: int, want: str) -> Iterator[str]:
    if not holders:
        yield from local_warnings(want)
    if holders > 1:
        yield "This is for one table. Several sites will have more error."
    if not all(map(str.isprintable, commands)):
        yield "A name has characters that a terminal can't show. Copy from --format json."


def _anonymize(
    found: dict[str, Any], file: str, method: str, value: float
) -> tuple[str, list[str]]:
    if found["person"]:
        raise InputError(
            f"The table can have several rows for each {found['person']!r:.60}, and k-anonymity"
            " would let one person's rows make up a group. Evaluate a table with one row for each"
            " person, or want statistics or a model."
        )
    protected = [*found["quasi"], found["sensitive"]]
    words = ["table", "anonymize", file, *_names("--quasi", found["quasi"])]
    words += _names("--sensitive", [found["sensitive"]])
    words += _names("--categorical", [name for name in found["categorical"] if name in protected])
    words += _names("--drop", found["undeclared"])
    words += ["--k", str(DIVERSE_K)] * (method != "k-anonymity") + [f"--{method[0]}", f"{value:g}"]
    intact = ", ".join(name for name in found["columns"] if name not in found["quasi"])
    return f"These columns stay as they are: {intact}.", [*words, "--out", "shared.csv"]


def _query(found: dict[str, Any], epsilon: float) -> tuple[str, list[str]]:
    others = [name for name in found["categorical"] if name != found["label"]]
    by = ", ".join('"{}"'.format(name.replace('"', '""')) for name in (*others[:1], found["label"]))
    queries = len(found["columns"]) - 1
    how = f"That ε is shared by {queries} such queries, one for each column."
    dataset = found["schema"]
    if not found["source"]:
        table = Path(found["file"] or "FILE")
        dataset = str(dataset_beside(table))
        how += (
            f" If the table has no dataset file yet, copy {found['schema']} to {dataset}, and add"
            f" source = {json.dumps(table.name, ensure_ascii=False)} at the top. If it has one,"
            " that must declare the same columns."
        )
    words = ["table", "query", _path(dataset), f"SELECT {by}, COUNT(*) FROM data GROUP BY {by}"]
    return how, [*words, "--epsilon", f"{split_epsilon(epsilon, queries):g}"]


def _names(flag: str, names: Sequence[str]) -> list[str]:
    cells = ('"{}"'.format(n.replace('"', '""')) if {",", '"'} & set(n) else n for n in names)
    return _flag(flag, ",".join(cells)) if names else []


def _flag(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _path(text: str) -> str:
    return f"./{text}" if text.startswith("-") else text
