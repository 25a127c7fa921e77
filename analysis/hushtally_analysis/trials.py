"""Made-up metrics and data, for trying mechanisms before any report exists."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hushtally_analysis.decoders.decoder import Floats
from hushtally_core.limits import require
from hushtally_core.mechanisms import MECHANISMS
from hushtally_core.mechanisms.randomiser import MAX_CATEGORIES, OTHER, CategoryRandomiser
from hushtally_core.mechanisms.thresholds import MAX_EPSILON, MIN_EPSILON
from hushtally_core.metric import Metric
from hushtally_core.registry import MAX_CANDIDATES
from hushtally_core.settings import Settings

ZIPF_EXPONENT = 1.1
MAX_REPORTS = 10**12


def zipf(count: int, exponent: float = ZIPF_EXPONENT) -> Floats:
    weights = np.arange(1.0, count + 1) ** -exponent
    return weights / float(weights.sum())


def numbered(count: int) -> tuple[str, ...]:
    require("categories", count, 1, MAX_CATEGORIES)
    return tuple(f"item-{rank}" for rank in range(1, count + 1))


def mechanisms_for(values: Sequence[str]) -> list[str]:
    """Those that can decode a list this long."""
    return [
        name
        for name, kind in MECHANISMS.items()
        if issubclass(kind, CategoryRandomiser)
        or (name == "rappor" and len(values) <= MAX_CANDIDATES)
    ]


def trial_metric(mechanism: str, values: tuple[str, ...], epsilon: float, **keys: object) -> Metric:
    """With the thresholds that a registry with these `keys` would give."""
    require("epsilon", epsilon, MIN_EPSILON, MAX_EPSILON)
    kind = MECHANISMS[mechanism]
    if issubclass(kind, CategoryRandomiser):
        return Metric("trial", mechanism, kind.over((*values, OTHER), epsilon), "event", "day", 1)
    randomiser = kind.from_settings(Settings({"epsilon": epsilon} | keys, Path("The plan")))
    return Metric("trial", mechanism, randomiser, "event", "day", 1, candidates=values)
