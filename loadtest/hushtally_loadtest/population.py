"""Simulated users. A seed fixes who does what, and has no effect on any noise."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from hushtally_core.registry import load_registry

MEAN_EVENTS = 4
ZIPF_EXPONENT = 1.1
REGISTRY_FILE = Path(__file__).with_name("metrics.toml")
REGISTRY = load_registry(REGISTRY_FILE)  # has a metric over VALUES for each mechanism
VALUES = tuple(REGISTRY_FILE.with_name("items.txt").read_text("utf-8").split())

_USERS_AT_A_TIME = 2000


def users(count: int, seed: int | None) -> Iterator[list[list[str]]]:
    """Chunks of users. Each user is a Poisson number of events, drawn from a Zipf distribution."""
    generator = np.random.default_rng(seed)
    weights = np.arange(1, len(VALUES) + 1) ** -ZIPF_EXPONENT
    names = np.array(VALUES, dtype=object)
    for done in range(0, count, _USERS_AT_A_TIME):
        ends = generator.poisson(MEAN_EVENTS, min(_USERS_AT_A_TIME, count - done)).cumsum().tolist()
        events = generator.choice(names, ends[-1], p=weights / weights.sum()).tolist()
        yield [events[begin:end] for begin, end in pairwise([0, *ends])]
