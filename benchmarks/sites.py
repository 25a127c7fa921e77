"""Scores itemsets, trees and training against the truth.

    python -m benchmarks.sites FOLDER [itemsets] [trees] [training] [clients]

FOLDER holds msweb_events.csv.gz (user_id, area_id), adult_train.csv.gz and adult_test.csv.gz.
"""

import math
import sys
import tempfile
import warnings
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import hushtally_federated as federated
from benchmarks.schemas import CENSUS, write_schema
from hushtally_federated import Trial


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def mean(values):
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / math.sqrt(len(values)):.3f}"


def census(folder, scratch):
    train, test = (pd.read_csv(folder / f"adult_{part}.csv.gz") for part in ("train", "test"))
    return train, test, write_schema(scratch / "census.toml", train, CENSUS)


def itemsets(folder, _):
    visits = pd.read_csv(folder / "msweb_events.csv.gz", dtype=str)
    baskets = visits.groupby("user_id").area_id.agg(lambda areas: sorted(set(areas)))
    true = Counter(s for b in baskets for n in (1, 2, 3) for s in combinations(b, n))
    row("Sites", "ε", "Top", "Found", "Median error", "Covered")
    for sites, epsilon, top in ((4, 1, 20), (4, 0.25, 20), (16, 1, 20), (4, 1, 100)):
        wanted, scores = {key for key, _ in true.most_common(top)}, []
        for _ in range(20):
            found = federated.find_itemsets(
                Trial(visits, sites),
                sorted(set(visits.area_id)),
                epsilon=epsilon,
                top=top,
                basket="user_id",
                item="area_id",
            ).itemsets
            real = [true[s.items] or sum(set(s.items) <= set(b) for b in baskets) for s in found]
            pairs = list(zip(found, real, strict=True))
            scores.append(
                (
                    len(wanted & {each.items for each in found}) / top,
                    np.median([abs(each.support - n) / max(n, 1) for each, n in pairs]),
                    np.mean([each.low <= n <= each.high for each, n in pairs]),
                )
            )
        row(sites, epsilon, top, *map(mean, zip(*scores, strict=True)))


def trees(folder, scratch):
    from sklearn.datasets import load_iris, load_wine

    row("Data", "Sites", "hushtally", "diffprivlib, one site", "No privacy")
    train, test, schema = census(folder, scratch)
    for sites in (4, 1, 16):
        scores = [_trees(train, test, schema, "income", sites, CENSUS) for _ in range(10)]
        row("Census", sites, *map(mean, zip(*scores, strict=True)))
    for name, load in (("Iris", load_iris), ("Wine", load_wine)):
        frame, scores = load(as_frame=True).frame, []
        ranges = {
            column: [math.floor(frame[column].min()), math.ceil(frame[column].max())]
            for column in frame.columns[:-1]
        }
        schema = write_schema(scratch / f"{name}.toml", frame, ranges)
        for _ in range(200):
            train = frame.sample(frac=0.7)
            scores.append(_trees(train, frame.drop(train.index), schema, "target", 1, ranges))
        row(name, 1, *map(mean, zip(*scores, strict=True)))


def _trees(train, test, schema, label, sites, ranges):
    from diffprivlib.models import DecisionTreeClassifier as Private
    from sklearn.tree import DecisionTreeClassifier

    ours = federated.grow_tree(Trial(train, sites), schema, label, epsilon=0.9, depth=4, test=test)
    inputs = pd.get_dummies(train.drop(columns=label), dtype=float)
    tested = pd.get_dummies(test, dtype=float).reindex(columns=inputs.columns, fill_value=0)
    bounds = tuple(np.array([ranges.get(name, [0, 1]) for name in inputs], float).T)
    peer = Private(max_depth=4, epsilon=0.9, bounds=bounds, classes=sorted(set(train[label])))
    with warnings.catch_warnings(action="ignore"):
        return ours.accuracy, *(
            each.fit(inputs.to_numpy(), train[label].to_numpy()).score(
                tested.to_numpy(), test[label]
            )
            for each in (peer, DecisionTreeClassifier(max_depth=4))
        )


def _trained(data, name, split=1, dirichlet=None, **how):
    train, test, schema = data
    found = [
        federated.train(
            Trial(train, split, dirichlet),
            schema,
            "income",
            epsilon=1,
            test=test,
            training=federated.Training(**how),
        )
        for _ in range(3)
    ]
    row(name, found[0].unit, mean([f.accuracy for f in found]), mean([f.auc for f in found]))


def training(folder, scratch):
    data = census(folder, scratch)
    row("Training", "ε covers", "Accuracy", "AUC")
    _trained(data, "One site (DP-SGD)")
    _trained(data, "The same, adaptive clipping", adaptive_clip=True)
    _trained(data, "The same, from a norm of 50", clip=50)
    _trained(data, "The same, from 50 and adaptive", clip=50, adaptive_clip=True)
    _trained(data, "4 sites, local", 4)
    _trained(data, "4 sites, central", 4, trust="central", unit="row")
    for tight in (False, True):
        print(
            f"tight={tight}: {federated.training_epsilon(0.01, 1.2, 1000, 1e-5, tight=tight):.4f}"
        )


def clients(folder, scratch):
    data, crowd = census(folder, scratch), {"split": 1000, "dirichlet": 0.3, "sample": 0.1}
    row("1,000 clients", "ε covers", "Accuracy", "AUC")
    _trained(data, "Central", **crowd, trust="central", unit="client")
    _trained(data, "Adaptive", **crowd, trust="central", unit="client", adaptive_clip=True)
    _trained(data, "Local", **crowd, unit="client")
    _trained(data, "Central", **crowd, trust="central", unit="row")
    _trained(data, "Local", **crowd)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for part in sys.argv[2:]:
            globals()[part](Path(sys.argv[1]), Path(temporary))
