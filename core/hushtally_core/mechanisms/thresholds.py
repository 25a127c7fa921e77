"""Exact probabilities. A threshold t stands for the probability t / 2**64.

Only integers are used, so every platform and language gets the same thresholds, and every
rounding goes toward more noise. docs/protocol.md specifies the same steps.
"""

import decimal
import math

SCALE = 2**64
ONE = 2**128  # the fixed-point unit of `exp_below`

MIN_EPSILON = 0.001
MAX_EPSILON = 100.0


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def exp_below(epsilon: float, parts: int = 1) -> int:
    """A lower bound on e ** (epsilon / parts), times ONE: the Taylor series, each term floored."""
    exponent = int(epsilon * SCALE)
    total, term, index = 0, ONE, 0
    while term:
        total += term
        index += 1
        term = term * exponent // (SCALE * parts * index)
    return total


def unlikely_side(epsilon: float, parts: int = 1, others: int = 1) -> int:
    """The threshold for 1 / (e ** (epsilon / parts) + others), rounded up."""
    return ceil_div(SCALE * ONE, exp_below(epsilon, parts) + others * ONE)


def log_above(numerator: int, denominator: int) -> float:
    """The least float that is at least ln(numerator / denominator), so ε is never understated."""
    # A context of our own: the host app may have changed the thread's.
    context = decimal.Context(prec=80, Emin=-9999, Emax=9999, traps=[])
    exact = context.ln(context.divide(numerator, denominator))
    nearest = float(exact)
    below = context.compare(decimal.Decimal.from_float(nearest), exact).is_signed()
    return math.nextafter(nearest, math.inf) if below else nearest
