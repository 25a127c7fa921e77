"""Made-up metrics and data, for trying mechanisms before any report exists."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hushtally_analysis.decoders.decoder import Floats
from hushtally_core.accuracy import ZIPF_EXPONENT
from hushtally_core.errors import require
from hushtally_core.kinds import KIND_OF, MECHANISMS
from hushtally_core.kinds.categories import MAX_CATEGORIES
from hushtally_core.mechanisms.thresholds import MAX_EPSILON, MIN_EPSILON
from hushtally_core.metric import Metric
from hushtally_core.settings import Settings


def zipf(count: int, exponent: float = ZIPF_EXPONENT) -> Floats:
    weights = np.arange(1.0, count + 1) ** -exponent
    return weights / float(weights.sum())


def numbered(count: int) -> tuple[str, ...]:
    require("categories", count, 1, MAX_CATEGORIES)
    return tuple(f"item-{rank}" for rank in range(1, count + 1))


def mechanisms_for(values: Sequence[str]) -> list[str]:
    """The mechanisms that can decode a list this long."""
    return [name for name, kind in KIND_OF.items() if len(values) <= kind.longest_list]


def trial_metric(mechanism: str, values: tuple[str, ...], epsilon: float, **keys: object) -> Metric:
    """A metric over `values`, with the thresholds that a registry with these `keys` would give."""
    require("epsilon", epsilon, MIN_EPSILON, MAX_EPSILON)
    settings = Settings({"epsilon": float(epsilon)} | keys, Path("The plan"))
    kind = KIND_OF[mechanism].for_list(MECHANISMS[mechanism], values, settings)
    candidates = values if kind.takes_candidates else ()
    return Metric("trial", mechanism, kind, "event", "day", 1, candidates=candidates)
