"""Simulated users. A seed fixes who does what, and has no effect on any noise."""

from collections.abc import Iterator

import numpy as np

MEAN_EVENTS = 4
ZIPF_EXPONENT = 1.1
VALUES = tuple(f"item-{rank:03d}" for rank in range(1, 101))

_USERS_AT_A_TIME = 10_000


def users(count: int, seed: int | None) -> Iterator[list[list[str]]]:
    """Each user's events, some users at a time: Poisson many, each drawn from Zipf's law."""
    generator = np.random.default_rng(seed)
    weights = np.arange(1, len(VALUES) + 1) ** -ZIPF_EXPONENT
    names = np.array(VALUES, dtype=object)
    for done in range(0, count, _USERS_AT_A_TIME):
        ends = generator.poisson(MEAN_EVENTS, min(_USERS_AT_A_TIME, count - done)).cumsum().tolist()
        events = generator.choice(names, ends[-1], p=weights / weights.sum()).tolist()
        yield [events[begin:end] for begin, end in zip([0, *ends], ends, strict=False)]
