"""Makes a synthetic table for trials, and checks its columns against the real one.

    python examples/synthetic.py DATASET.toml OUT.csv [--epsilon E] [--rows N]

It buys a noisy histogram of each declared column from the dataset's budget, and draws each column
on its own from that. So ε covers the new table, whose columns look right but are unrelated, and
have no empty cells. The Kolmogorov–Smirnov check reads the real rows, so keep its figures to
yourself.
"""

import argparse
import math
import os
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
        return dice.uniform(edges[picks], edges[picks + 1])
    return [next(iter(answer.rows[pick].group.values())) for pick in picks]


def check(real, made, declared):
    """Numbers are compared by bin, or whole ones would always differ from drawn ones. Categories
    are taken in the order of their names. Both make the test a cautious one.
    """
    if "range" in declared:
        real = pd.to_numeric(real.astype(str).str.replace(",", "."), errors="coerce").dropna()
        inner = np.linspace(*declared["range"], BINS + 1)[1:-1]
        sides = [np.digitize(each, inner) for each in (real, made)]
    else:
        listed = sorted({*made, *map(str, declared.get("categories", ()))})
        places = {value: place for place, value in enumerate(listed)}
        sides = [pd.Series(each).astype(str).map(places).dropna() for each in (real, made)]
    return ks_2samp(*sides, method="asymp") if len(sides[0]) else None


def report(real, made, columns):
    real.columns = [" ".join(name.casefold().split()) for name in real.columns]
    print(f"{'column':20} {'largest gap':>11} {'p-value':>8}")
    for name, declared in columns.items():
        cells = real.get(" ".join(name.casefold().split()), pd.Series())
        if found := check(cells, made[name], declared):
            verdict = "  differs" * bool(found.pvalue < 0.05 / len(columns))
            print(f"{name:20} {found.statistic:11.3f} {found.pvalue:8.2g}{verdict}")
        else:
            print(f"{name:20} not checked: no real cell is as declared. Check the spelling.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--epsilon", type=float, default=1.0)
    parser.add_argument("--rows", type=int, default=10_000)
    args = parser.parse_args()
    # All that could fail is checked before any ε is spent.
    if args.out.exists() or args.out.suffix != ".csv" or not os.access(args.out.parent, os.W_OK):
        parser.error("name a new .csv file, in a folder that can be written")
    if not (1 <= args.rows <= 10**7 and 0.001 <= args.epsilon <= 100):
        parser.error("give --rows from 1 to 10,000,000, and --epsilon from 0.001 to 100")
    with Dataset(args.dataset) as dataset:
        settings = tomllib.loads(args.dataset.read_text("utf-8-sig"))
        columns = settings.get("columns") or parser.error("the dataset declares no column")
        if args.epsilon > (left := dataset.budget().remaining):
            parser.error(f"the dataset has only ε = {left:g} left")
        real = read_frame(args.dataset.parent / settings["source"], expect=tuple(columns))
        each = math.floor(args.epsilon / len(columns) * 1e4) / 1e4
        made = {n: synthetic_column(dataset, n, c, each, args.rows) for n, c in columns.items()}
    write_frame(pd.DataFrame(made).round(4), args.out)
    print(f"Wrote {args.out}, for ε = {each * len(columns):g}. The check is for the owner only.\n")
    report(real, made, columns)


if __name__ == "__main__":
    try:
        main()
    except HushtallyError as error:
        sys.exit(f"error: {error}")
