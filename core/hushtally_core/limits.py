"""Refuses a numeric argument that is outside its limits."""

from numbers import Integral, Real

from hushtally_core.errors import InputError


def require(name: str, value: object, low: float, high: float) -> None:
    """Raise InputError unless `value` is in range. If `low` is an int, `value` must be one too."""
    whole = isinstance(low, int)
    if not isinstance(value, Integral if whole else Real) or not low <= value <= high:  # type: ignore[operator]
        kind = "a whole number" if whole else "a number"
        ends = " to ".join(f"{end:,}".removesuffix(".0") for end in (low, high))
        raise InputError(f"{name} must be {kind} from {ends}, not {value!r:.60}.")
