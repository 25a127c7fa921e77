"""What is known for sure: intervals, which shares are above 0, and which ranks are settled."""

import numpy as np
from numpy.typing import NDArray

from hushtally_analysis.decoders.decoder import Decoded, Floats
from hushtally_analysis.tails import chance_of

Z_95 = 1.959963984540054
FALSE_DISCOVERIES = 0.05


def intervals(decoded: Decoded) -> tuple[Floats, Floats]:
    """Every share f that is within 1.96 of its own standard errors of the raw estimate.

    Like Wilson's interval, this holds up where counts are small and the variance depends on f.
    """
    lean = Z_95**2 * decoded.slope / 2
    centre = decoded.raw + lean
    reach = np.sqrt(Z_95**2 * decoded.variance_at(decoded.raw) + lean**2)
    return np.clip(centre - reach, 0, 1), np.clip(centre + reach, 0, 1)


def detected(decoded: Decoded) -> NDArray[np.bool_]:
    """Which shares can be told from 0, by Benjamini and Hochberg's rule.

    An interval that leaves out 0 would not do: that happens to 1 in 40 values that never occurred.
    """
    chances = chance_of(decoded.raw, decoded.variance, decoded.step)
    rising = np.sort(chances)
    # Halved, as for a two-sided test, so that a detected share's interval also leaves out 0.
    passed = rising[rising <= FALSE_DISCOVERIES / 2 * np.arange(1, len(rising) + 1) / len(rising)]
    return chances <= (float(passed[-1]) if len(passed) else -1.0)


def ranks(low: Floats, high: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each value's best and worst rank, from 1, were every share anywhere in its interval."""
    surely_above = len(low) - np.searchsorted(np.sort(low), high, side="right")
    surely_below = np.searchsorted(np.sort(high), low, side="left")
    return 1 + surely_above, len(low) - surely_below
