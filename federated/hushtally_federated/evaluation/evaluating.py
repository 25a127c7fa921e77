"""Tries each protection on one table, for its owner. It reads true rows and charges nothing."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from hushtally.errors import InputError
from hushtally.mechanisms.thresholds import MAX_EPSILON
from hushtally_analysis.trials import require
from hushtally_curator.columns import Floats
from hushtally_curator.schema import Schema, read_schema
from hushtally_federated.evaluation.experiment import Experiment
from hushtally_federated.evaluation.protections import DIVERSE_K
from hushtally_federated.evaluation.results import Evaluation, summarised
from hushtally_federated.evaluation.subject import Subject
from hushtally_federated.rows import Problem, Table, read_rows
from hushtally_files.page import check_page, write_page

FEWEST_ROWS, MOST_ROWS = 25, 20_000  # in one model's training
MAX_COLUMNS = 100


def evaluate(
    table: Table,
    schema: str | PathLike[str],
    label: str,
    sensitive: str,
    *,
    quasi: Iterable[str] | None = None,
    k: Sequence[int] = (5, 25, 100),
    l: Sequence[float] = (2,),
    t: Sequence[float] = (0.2,),
    epsilon: Sequence[float] = (0.3, 1, 3, 10, 30),
    rows: int = 2000,
    runs: int = 5,
    shadows: int = 10,
    canaries: int = 0,
    page: str | PathLike[str] | None = None,
) -> Evaluation:
    """Each argument is the flag of `hushtally evaluate` with that name."""
    for name, values, low, high in (
        ("rows", [rows], FEWEST_ROWS, MOST_ROWS),
        ("runs", [runs], 2, 100),
        ("shadows", [shadows], 2, 100),
        ("canaries", [canaries], 0, MOST_ROWS),
        ("k", k, 2, MOST_ROWS),
        ("l", l, 1.0, 1e4),
        ("t", t, 0.0, 1.0),
        ("epsilon", epsilon, 0.1, MAX_EPSILON),
    ):
        if not isinstance(values, Iterable):
            raise InputError(f"Give {name} as a list, such as [{values!r:.40}].")
        for given in values:
            require(name, given, low, high)
    if page:
        check_page(Path(page))
    declared = read_schema(Path(schema))
    subject = _subject(declared, label, sensitive, quasi)
    cells = _cells(table, subject, declared)
    rows = min(rows, len(cells) // 4)
    experiment = Experiment(
        subject, cells, rows=rows, runs=runs, shadows=shadows, canaries=canaries
    )
    named = {"k-anonymity": k, "l-diversity": l, "t-closeness": t}
    named |= {"central": epsilon, "local": epsilon}
    wanted = [(method, each) for method, values in named.items() for each in sorted(set(values))]
    outcomes, warnings = {}, []
    for method, value in tqdm(
        [("none", None), *wanted], unit=" methods", leave=False, disable=None
    ):
        try:
            outcomes[method, value] = experiment.run(method, value)
        except InputError:
            if method not in ("k-anonymity", "l-diversity"):
                raise
            cause = "rows" if method == "k-anonymity" else "sensitive values"
            warnings.append(f"{method} at {value:g} is left out: there are too few {cause}.")
    found = Evaluation(
        file=None if isinstance(table, pd.DataFrame) else str(table),
        schema=str(schema),
        label=subject.problem.label.name,
        sensitive=subject.fields[subject.sensitive].name,
        quasi=tuple(subject.fields[place].name for place in subject.quasi),
        rows=rows,
        runs=runs,
        shadows=shadows,
        canaries=canaries,
        methods=summarised(outcomes),
        warnings=tuple(warnings),
    )
    if page:
        write_page(Path(page), "hushtally_federated", "evaluation.html", found=found, k=DIVERSE_K)
    return found


def _subject(schema: Schema, label: str, sensitive: str, quasi: Iterable[str] | None) -> Subject:
    problem = Problem.of(schema, label)
    require("The number of declared columns", len(schema.fields), 2, MAX_COLUMNS)
    fields = [*problem.inputs, problem.label]
    secret = fields.index(schema.field(sensitive))
    if quasi is None:
        known = [place for place in range(len(problem.inputs)) if place != secret]
    else:
        names = [quasi] if isinstance(quasi, str) else quasi
        known = sorted({fields.index(schema.field(name)) for name in names})
    if not known or {secret, len(fields) - 1} & set(known):
        raise InputError(
            "The quasi-identifiers must be one column or more, besides the label and the sensitive"
            " one. Declare more columns, or change --quasi."
        )
    return Subject(problem, secret, tuple(known))


def _cells(table: Table, subject: Subject, schema: Schema) -> Floats:
    cells = read_rows(table, subject.fields, schema.decimal, schema.person).cells
    for field, column in zip(subject.fields, cells.T, strict=True):
        column[:] = (
            column.clip(*field.range) if field.range else np.where(column < 0, np.nan, column)
        )
    cells = cells[~np.isnan(cells[:, [subject.sensitive, -1]]).any(axis=1)]
    if len(cells) < 4 * FEWEST_ROWS:
        raise InputError(
            f"Only {len(cells):,} rows have both a label and a sensitive value. Give a table with"
            f" {4 * FEWEST_ROWS} or more."
        )
    for place in (subject.sensitive, -1):
        if len(set(subject.steps(cells)[:, place].tolist())) < 2:
            name = subject.fields[place].name
            raise InputError(
                f"{name} is alike in every row. Choose another column, or give it bins."
            )
    return cells
