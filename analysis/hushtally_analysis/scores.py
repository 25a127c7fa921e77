"""Scores estimates against known true counts."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from hushtally.errors import InputError
from hushtally.mechanisms.randomiser import OTHER, plain_text
from hushtally_files import open_table


def read_truth(path: Path) -> dict[str, float]:
    """A table of value,count. The header may be left out; a repeated value's counts are added."""
    truth: dict[str, float] = {}
    with open_table(path, expect=("value", "count"), header_optional=True) as table:
        counts = table.numbers("count", whole=True)
        for (_, (value,)), count in zip(table.rows("value"), counts, strict=True):
            truth[value] = truth.get(value, 0) + count
    return truth


def true_shares(truth: Mapping[str, float], values: Sequence[str], complete: bool) -> list[float]:
    """Of `values`. An unlisted value counts as __other__ where there is such a slot."""
    total = sum(truth.values())
    if not 0 < total < math.inf or min(truth.values()) < 0:
        raise InputError("The true counts must not be negative, and one must be above 0.")
    listed = set(values)
    shares: defaultdict[str, float] = defaultdict(float)
    for given, count in truth.items():
        value = plain_text(given)
        shares[OTHER if complete and value not in listed else value] += count / total
    return [shares[value] for value in values]


def mean_absolute_error(shares: Sequence[float], truth: Sequence[float]) -> float:
    return sum(abs(a - b) for a, b in zip(shares, truth, strict=True)) / len(truth)


def top_k_recall(truth_by_estimated_rank: Sequence[float], k: int) -> float:
    """The fraction of the true top k that is in the estimated top k.

    Values that never occurred are not in the true top. Of values tied for its last places, any do.
    """
    top = [share for share in sorted(truth_by_estimated_rank, reverse=True)[:k] if share > 0]
    if not top:
        return 0.0
    return (Counter(top) & Counter(truth_by_estimated_rank[:k])).total() / len(top)
