"""Times private queries against the same SQL in plain DuckDB, on generated tables of 39 columns.

Each figure is the median wall time of 15 rounds, with the table loaded. Our times include the
ledger's writes. Every round uses a different ε, so that no answer comes from the cache.
"""

import statistics
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from hushtally_curator import Dataset
from tests.rigs.datasets import write_dataset

QUERIES = {
    "A filtered count": "SELECT COUNT(*) FROM data WHERE n1 / n2 > 1.5 AND k1 IN ('a', 'b')",
    "Count and mean by 5": "SELECT k0, COUNT(*), AVG(n0) FROM data WHERE n1 > 40 GROUP BY k0",
    "Sum and variance by 25": "SELECT k0, k1, SUM(n0), VARIANCE(n1) FROM data GROUP BY k0, k1",
    "A median": "SELECT MEDIAN(n0) FROM data",
    "Median and mode by 5": "SELECT k0, MEDIAN(n0), MODE(k1) FROM data GROUP BY k0",
}


def measure(folder, rows):
    generator = np.random.default_rng(0)
    cells = {f"n{n}": generator.uniform(1, 100, rows).round(1) for n in range(20)}
    cells |= {
        f"k{n}": pd.Categorical.from_codes(generator.integers(0, 5, rows), list("abcde"))
        for n in range(19)
    }
    columns = {
        n: {"range": [0, 100]} if n[0] == "n" else {"categories": list("abcde")} for n in cells
    }
    frame, found = pd.DataFrame(cells), {}
    with Dataset(write_dataset(folder, frame, columns)) as dataset, duckdb.connect() as plain:
        began = time.perf_counter()
        dataset.refresh()
        print(f"A snapshot of {rows:,} rows takes {time.perf_counter() - began:.1f} s")
        plain.from_df(frame).create("data")
        for name, sql in QUERIES.items():
            rounds = []
            for turn in range(16):
                began = time.perf_counter()
                plain.execute(sql).fetchall()
                between = time.perf_counter()
                dataset.query(sql, 1 + turn / 1000)
                rounds.append((between - began, time.perf_counter() - between))
            found[name] = [1000 * statistics.median(each) for each in zip(*rounds[1:], strict=True)]
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        small, large = measure(Path(one), 50_000), measure(Path(other), 500_000)
    print("| Query | Plain | Ours | Ours ÷ (2 × plain + 50 ms) | Time ÷ that for 50,000 rows |")
    for name, (plain, ours) in large.items():
        print(
            f"| {name} | {plain:.0f} ms | {ours:.0f} ms | {ours / (2 * plain + 50):.2f}×"
            f" | {ours / small[name][1]:.1f}× |"
        )
