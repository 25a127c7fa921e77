"""Refuses a number that is outside its limits."""

import numpy as np

from hushtally.errors import InputError


def require(name: str, value: object, low: float, high: float) -> None:
    """A whole number if `low` is one."""
    kinds = (int, np.integer) if isinstance(low, int) else (int, float, np.integer, np.floating)
    if not isinstance(value, kinds) or not low <= value <= high:
        kind = "a whole number" if isinstance(low, int) else "a number"
        ends = " to ".join(f"{end:,}".removesuffix(".0") for end in (low, high))
        raise InputError(f"{name} must be {kind} from {ends}, not {value!r:.60}.")
