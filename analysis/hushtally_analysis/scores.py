"""Scores estimates against known true counts."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from hushtally_core.errors import InputError
from hushtally_core.values import OTHER, plain_text
from hushtally_files.table import open_table

Truth = Mapping[str, float] | None  # the true count of each value, if those are known


def read_truth(path: Path) -> dict[str, float]:
    """A table of value,count. The header may be left out; a repeated value's counts are added."""
    truth: dict[str, float] = {}
    with open_table(path, expect=("value", "count"), header_optional=True) as table:
        counts = table.numbers("count", whole=True)
        for (_, (value,)), count in zip(table.rows("value"), counts, strict=True):
            truth[value] = truth.get(value, 0) + count
    if not any(truth.values()):
        raise InputError(f"{path} has no count above 0. Give it a row of value,count for each.")
    return truth


def total_of(truth: Mapping[str, float]) -> float:
    total = sum(truth.values())
    if not 0 < total < math.inf or min(truth.values()) < 0:
        raise InputError("The true counts must not be negative, and one must be above 0.")
    return total


def true_shares(truth: Mapping[str, float], slots: Collection[str] | None) -> dict[str, float]:
    """Given a metric's `slots`, a value outside them counts as __other__, as on a device."""
    truth = dict(truth)  # as from a pandas Series
    total = total_of(truth)
    shares: dict[str, float] = {}
    for given, count in truth.items():
        value = plain_text(given)
        if slots is not None and value not in slots:
            value = OTHER
        shares[value] = shares.get(value, 0) + count / total
    return shares


def mean_absolute_error(shares: Mapping[str, float], truth: Mapping[str, float]) -> float:
    """The mean is taken over the values that were estimated."""
    return sum(abs(share - truth.get(value, 0)) for value, share in shares.items()) / len(shares)


def top_k_recall(ranked: Sequence[str], truth: Mapping[str, float], k: int) -> float:
    """The fraction of the true top k that is among the first k of `ranked`.

    Values that never occurred are not in the true top. If values tie for a place, any one counts.
    """
    top = [share for share in sorted(truth.values(), reverse=True)[:k] if share > 0]
    found = Counter(truth.get(value, 0) for value in ranked[:k])
    return (Counter(top) & found).total() / len(top)
