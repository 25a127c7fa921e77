"""`hushtally evaluate` on real tables, on canaries, and on more and more columns.

    python -m benchmarks.evaluation FOLDER [census] [health] [canaries] [columns]

FOLDER holds adult_train.csv.gz and nhanes_2009_2012.csv.gz.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.schemas import CENSUS, HEALTH, write_schema
from benchmarks.sites import row
from hushtally_evaluation import evaluate


def _name(each):
    return each.method + ("" if each.parameter is None else f" {each.parameter:g}")


def _show(found):
    for each in found.methods:
        values = (each.ncp, each.query_error, each.auc, each.membership_auc, each.membership_tpr)
        row(
            _name(each),
            *("" if value is None else f"{value:.3f}" for value in values),
            f"{each.model_membership_auc:.3f}",
            f"{each.attribute_accuracy - each.attribute_baseline:+z.3f}",
            f"{each.property_accuracy:.1f}",
            f"{each.seconds:.1f}",
        )


def _census(folder, scratch):
    frame = pd.read_csv(folder / "adult_train.csv.gz")
    return frame, write_schema(scratch / "census.toml", frame, CENSUS), "income", "occupation"


def census(folder, scratch):
    _show(evaluate(*_census(folder, scratch), page="hushtally-census.html"))


def health(folder, scratch):
    frame = pd.read_csv(folder / "nhanes_2009_2012.csv.gz").drop(columns="ID")
    schema = write_schema(scratch / "health.toml", frame, HEALTH)
    _show(evaluate(frame, schema, "Diabetes", "HealthGen", page="hushtally-health.html"))


def canaries(folder, scratch):
    options = {"k": [5], "l": [], "t": [], "epsilon": [1], "runs": 10, "canaries": 100}
    for each in evaluate(*_census(folder, scratch), **options).methods:
        shown = [f for f in each.figures if f.measure in ("canary_auc", "control_auc")]
        row(_name(each), *(f"{f.value:.3f} ({f.low:.3f} to {f.high:.3f})" for f in shown))


def columns(_, scratch):
    """Made-up rows: numbers and 4-way categories in turn, all tied to three hidden factors."""
    rng = np.random.default_rng(1)
    hidden = rng.normal(size=(8000, 3))
    mixed = hidden @ rng.normal(0, 0.5, (3, 48)) + rng.normal(0, 0.5, (8000, 48))
    whole = pd.DataFrame(
        {"label": hidden[:, 0] > 0, "secret": np.digitize(hidden[:, 1], [-0.5, 0.5])}
        | {
            f"c{n}": np.digitize(each, [-0.7, 0, 0.7]) if n % 2 else each.round(2)
            for n, each in enumerate(mixed.T)
        }
    )
    for count in (5, 10, 15, 20, 30, 50):
        frame = whole.iloc[:, :count]
        schema = write_schema(
            scratch / "s.toml", frame, {f"c{n}": [-4, 4] for n in range(0, 48, 2)}
        )
        options = {"k": [5], "l": [], "t": [], "epsilon": [3], "runs": 3, "shadows": 2}
        plain, *found = evaluate(frame, schema, "label", "secret", **options).methods
        row(
            count,
            f"{plain.auc:.2f}, {plain.seconds:.1f} s",
            f"{found[0].ncp:.2f}",
            f"{found[0].membership_auc:.2f}",
            *(f"{each.query_error:.3f}, {each.auc:.2f}, {each.seconds:.1f} s" for each in found),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for part in sys.argv[2:]:
            print(part)
            globals()[part](Path(sys.argv[1]), Path(temporary))
