"""Waits that double, with jitter, so that devices that failed together do not retry together."""

from collections.abc import Iterator

from hushtally_core.mechanisms import noise


def jittered(seconds: float) -> float:
    """A random time, from half of `seconds` to all of it."""
    return seconds * (1 - noise.below(1000) / 2000)


def backoff(first: float, longest: float) -> Iterator[float]:
    while True:
        yield jittered(first)
        first = min(2 * first, longest)
