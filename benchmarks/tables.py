"""Compares `anonymize` with plain Mondrian, anonypy and anjana, and checks it with pycanon.

python -m benchmarks.tables [ADULT.csv]    # without the census file, only the scaling runs

Times are CPU time, from a DataFrame to the result.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from hushtally_curator import anonymize

QUASI = [
    "age",
    "workclass",
    "education",
    "marital-status",
    "occupation",
    "race",
    "sex",
    "native-country",
]


def timed(work):
    began = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        found = work()
    return found, time.process_time() - began


def ncp(frame, classes):
    """The NCP of any grouping, computed independently. Rows in no class count as suppressed."""
    grouped, lost = frame.loc[classes.index].groupby(classes), []
    for name in QUASI:
        if name == "age":
            each = (grouped[name].max() - grouped[name].min()) / np.ptp(frame[name])
        else:
            each = grouped[name].nunique().replace(1, 0) / frame[name].nunique()
        lost.append((each @ grouped.size() + len(frame) - len(classes)) / len(frame))
    return np.mean(lost)


def classes_of(table):
    """Each row's class, from a released table that kept the row's number in `row`."""
    return pd.Series(
        table.groupby(QUASI, observed=True).ngroup().to_numpy(), table["row"].to_numpy()
    )


def plain_mondrian(frame, k):
    """Halves the widest column, with ties on whichever side balances the halves."""
    codes = np.array([pd.factorize(frame[name], sort=True)[0] for name in QUASI])
    codes[0] = frame["age"]
    spans = [np.ptp(codes[0]), *(len(set(each)) for each in codes[1:])]
    found, waiting = np.zeros(len(frame), int), [np.arange(len(frame))]
    while waiting:
        rows = waiting.pop()
        own = codes[:, rows]
        widths = [np.ptp(own[0]), *(np.count_nonzero(np.bincount(each)) for each in own[1:])]
        for cells in own[np.argsort(-np.divide(widths, spans))] if len(rows) >= 2 * k else ():
            middle = np.median(cells)
            side = min(cells < middle, cells <= middle, key=lambda each: abs(each.mean() - 0.5))
            if k <= side.sum() <= len(rows) - k:
                waiting += [rows[side], rows[~side]]
                break
        else:
            found[rows] = rows[0]
    return pd.Series(found)


def with_anonypy(frame, k):
    from anonypy.mondrian import Mondrian

    typed = frame.astype(dict.fromkeys(QUASI[1:], "category"))
    parts = Mondrian(typed, QUASI, "income").partition(k)
    return pd.Series({row: number for number, rows in enumerate(parts) for row in rows})


def with_anjana(frame, k):
    """Ages go in bands of 5, 10, 20 and 40, and a category is kept or hidden. 5% may be dropped."""
    from anjana.anonymity import k_anonymity

    levels = {name: {0: (values := frame[name].unique()), 1: ["*"] * len(values)} for name in QUASI}
    ages = levels["age"][0]
    bands = [[f"[{age // size * size}, +{size})" for age in ages] for size in (5, 10, 20, 40)]
    levels["age"] = dict(enumerate([ages, *bands, ["*"] * len(ages)]))
    return classes_of(k_anonymity(frame, [], QUASI, k, 5, levels))


def compare_with_peers(frame):
    print("| k | Ours | Plain Mondrian | anonypy | anjana | Faster than the quicker peer |")
    for k in (3, 5, 10, 20):
        ours, seconds = timed(lambda k=k: anonymize(frame, QUASI, k))
        assert abs(ncp(frame, classes_of(ours.table)) - ours.ncp) < 1e-9
        others = [
            timed(lambda k=k, run=run: run(frame, k))
            for run in (plain_mondrian, with_anonypy, with_anjana)
        ]
        cells = " | ".join(f"{ncp(frame, found):.4f}, {took:.1f} s" for found, took in others)
        speed = min(took for _, took in others[1:]) / seconds
        print(f"| {k} | {ours.ncp:.4f}, {seconds:.2f} s | {cells} | {speed:.0f}× |", flush=True)


def check_with_pycanon(frame):
    from pycanon import anonymity

    print("| Asked for | NCP | Our k, l, t | pycanon's |")
    for sensitive, asked in (
        ("income", {"k": 5, "l": 2}),
        ("income", {"k": 10, "t": 0.2, "max_suppressed": 0.05}),
        ("relationship", {"k": 10, "l": 3, "entropy": True}),
        ("hours-per-week", {"k": 20, "l": 4, "t": 0.05}),
    ):
        ours = anonymize(frame, QUASI, sensitive=sensitive, **asked)
        given = (ours.table.astype(dict.fromkeys(QUASI, str)), QUASI, [sensitive])
        theirs = (
            anonymity.k_anonymity(*given[:2]),
            anonymity.l_diversity(*given),
            anonymity.t_closeness(*given),
        )
        print(
            f"| {sensitive}: {asked} | {ours.ncp:.4f} | {ours.k}, {ours.l}, {ours.t:.4f}"
            f" | {theirs[0]}, {theirs[1]}, {theirs[2]:.4f} |",
            f"entropy l {ours.entropy_l:.3f} and {anonymity.entropy_l_diversity(*given)}",
            flush=True,
        )
        assert np.allclose((ours.k, ours.l, ours.t), theirs)


MEASURED = """
import sys, time
from hushtally_cli.main import main
import hushtally_curator
began = time.process_time()
assert main(sys.argv[1:]) == 0
peak = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
print(time.process_time() - began, int(peak) / 2**10, file=sys.stderr)
"""


def scaling(folder):
    """Times the whole command, without start-up, on 10 columns of numbers and 10 of categories."""
    generator, found = np.random.default_rng(0), []
    for rows in (50_000, 500_000):
        columns = {
            f"n{n}": generator.normal(0, 2.5**n, rows).round().astype(int) for n in range(1, 11)
        }
        columns |= {
            f"c{n}": pd.Series(generator.zipf(1.5, rows) % (5 * n)).map("v{}".format)
            for n in range(1, 11)
        }
        pd.DataFrame(columns).to_csv(folder / "in.csv", index=False)
        flags = ["--quasi", ",".join(columns), "--k", "5", "--out", folder / "out.csv"]
        command = [sys.executable, "-c", MEASURED, "table", "anonymize", folder / "in.csv", *flags]
        seconds, peak = map(
            float, subprocess.run(command, capture_output=True, check=True).stderr.split()[-2:]
        )
        found.append(seconds)
        print(
            f"{rows:,} rows of 20 quasi-identifiers: {seconds:.1f} s, {peak:,.0f} MiB", flush=True
        )
    print(f"Ten times the rows took {found[1] / found[0]:.1f} times as long")


if __name__ == "__main__":
    for path in sys.argv[1:2]:
        adult = pd.read_csv(path, na_values="?").dropna().reset_index(drop=True)
        compare_with_peers(adult := adult.assign(row=adult.index))
        check_with_pycanon(adult)
    with tempfile.TemporaryDirectory() as scratch:
        scaling(Path(scratch))
