"""Makes a synthetic table for trials, and checks its columns against the real one.

    python examples/synthetic.py DATASET.toml OUT.csv [--epsilon E] [--rows N]

It buys a noisy histogram of each declared column from the dataset's budget, and draws each column
on its own from that. So ε covers the new table, whose columns look right but are unrelated. The
Kolmogorov–Smirnov check reads the real rows, so keep its figures to yourself.
"""

import argparse
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from hushtally import HushtallyError
from hushtally_curator import Dataset, read_frame, write_frame

BINS = 40


def synthetic_column(dataset, name, declared, epsilon, rows):
    column, dice = '"{}"'.format(name.replace('"', '""')), np.random.default_rng()
    if "range" in declared:
        edges = np.linspace(*declared["range"], BINS + 1)
        column = f"BIN({column}, {', '.join(map(str, edges))})"
    answer = dataset.query(f"SELECT {column}, COUNT(*) FROM data GROUP BY {column}", epsilon)
    counts = np.array([row.values[0].value for row in answer.rows]).clip(min=1e-9)
    picks = dice.choice(len(counts), rows, p=counts / counts.sum())
    if "range" in declared:
        return dice.uniform(edges[picks], edges[picks + 1]).round(4)
    return [next(iter(answer.rows[pick].group.values())) for pick in picks]


def check(real, made, declared):
    """Categories are taken in the order of their names, which makes the test a cautious one."""
    if "range" in declared:
        real = pd.to_numeric(real.astype(str).str.replace(",", "."), errors="coerce").dropna()
        return ks_2samp(real.clip(*declared["range"]), made, method="asymp")
    places = {
        value: place
        for place, value in enumerate(sorted({*made, *declared.get("categories", ())}, key=str))
    }
    return ks_2samp(
        *(pd.Series(each).astype(str).map(places).dropna() for each in (real, made)), method="asymp"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--epsilon", type=float, default=1.0)
    parser.add_argument("--rows", type=int, default=10_000)
    args = parser.parse_args()
    if args.out.exists() or args.rows < 1:
        parser.error("give a new file to write, and one row or more")
    with Dataset(args.dataset) as dataset:
        settings = tomllib.loads(args.dataset.read_text("utf-8-sig"))
        columns = settings.get("columns") or parser.error("the dataset declares no column")
        each = np.floor(args.epsilon / len(columns) * 1e6) / 1e6
        made = {n: synthetic_column(dataset, n, c, each, args.rows) for n, c in columns.items()}
    write_frame(pd.DataFrame(made), args.out)
    real = read_frame(args.dataset.parent / settings["source"])
    print(f"{'column':20} {'largest gap':>11} {'p-value':>8}")
    for name, declared in columns.items():
        found = check(real[name], made[name], declared)
        verdict = "  differs" * bool(found.pvalue < 0.05 / len(columns))
        print(f"{name:20} {found.statistic:11.3f} {found.pvalue:8.2g}{verdict}")


if __name__ == "__main__":
    try:
        main()
    except HushtallyError as error:
        sys.exit(f"error: {error}")
