"""Made-up tables and baskets for sites, and a site that can be asked anything."""

import numpy as np
import pandas as pd

from hushtally_curator.schema import read_schema
from hushtally_federated.itemsets.responder import ItemsetResponder
from hushtally_federated.rows import read_rows
from hushtally_federated.sites.site import Terms
from hushtally_federated.studies import trial_federation
from hushtally_federated.trees.responder import TreeResponder

COLUMNS = """
[columns]
age = { range = [0, 100] }
ward = { categories = ["a", "b", "c"] }
ill = { categories = ["no", "yes"] }
"""
ITEMS = [f"item {number:02}" for number in range(40)]


def wards(size, seed=1):
    """Ill just where the age is over 60 or the ward is c."""
    rng = np.random.default_rng(seed)
    age, ward = rng.integers(0, 101, size), rng.choice(list("abc"), size, p=[0.5, 0.35, 0.15])
    ill = np.where((age > 60) | (ward == "c"), "yes", "no")
    return pd.DataFrame({"id": np.arange(size), "age": age, "ward": ward, "ill": ill})


def write_schema(folder, head="epsilon = 100\ndelta = 0.01", name="columns.toml"):
    (folder / name).write_text(head + COLUMNS)
    return folder / name


def write_sites(folder, count=3, size=2000):
    for number in range(count):
        wards(size, number).to_csv(folder / f"s{number}.csv", index=False)
    wards(1000, 99).to_csv(folder / "test.csv", index=False)
    write_schema(folder)
    return [f"s{number}.csv" for number in range(count)]


def baskets(size, seed=1):
    rng = np.random.default_rng(seed)
    held = rng.random((size, len(ITEMS))) < 0.5 / np.arange(1, len(ITEMS) + 1)
    for follower in (5, 6):
        held[:, follower] |= held[:, 0] & (rng.random(size) < 0.8)
    return [[ITEMS[each] for each in np.flatnonzero(row)] for row in held if row.any()]


def write_baskets(path, found):
    path.write_text("".join(",".join(basket) + "\n" for basket in found))
    path.with_name("items.txt").write_text("\n".join(ITEMS))
    return path


def rows_of(frame, schema):
    return read_rows(frame, read_schema(schema).fields, ".")


def responder_of(study):
    if study["kind"] == "train":
        from hushtally_federated.training.responder import TrainingResponder  # needs PyTorch

        return TrainingResponder
    return {"tree": TreeResponder, "itemsets": ItemsetResponder}[study["kind"]]


def paid_site(data, study, **terms):
    """A trial site that has accepted `study`, so that a test can ask it questions directly."""
    federation = trial_federation([data], Terms(responder_of(study), **terms))
    federation.begin(study | {"public": data.public})
    return federation._sites[0]
