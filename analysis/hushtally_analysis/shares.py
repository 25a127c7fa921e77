"""From unbiased estimates to shares and intervals."""

import numpy as np

from hushtally_analysis.decoders.decoder import Decoded, Floats

Z_95 = 1.959963984540054


def best_shares(decoded: Decoded) -> Floats:
    """The possible shares nearest to the raw ones: none below 0, and a sum of (at most) 1.

    The truth is possible too, so this projection never moves away from it.
    """
    positive = np.maximum(decoded.raw, 0)
    if not decoded.complete and positive.sum() <= 1:
        return positive
    falling = np.sort(decoded.raw)[::-1]
    shift = np.max((np.cumsum(falling) - 1) / np.arange(1, len(falling) + 1))
    shares: Floats = np.clip(decoded.raw - shift, 0, 1)
    return shares


def intervals(decoded: Decoded) -> tuple[Floats, Floats]:
    """Every share f that is within 1.96 of its own standard errors of the raw estimate.

    Like Wilson's interval, this holds up where counts are small and the variance depends on f.
    """
    lean = Z_95**2 * decoded.slope / 2
    variance = np.maximum(decoded.variance + decoded.slope * np.clip(decoded.raw, 0, 1), 0)
    centre, reach = decoded.raw + lean, np.sqrt(Z_95**2 * variance + lean**2)
    return np.clip(centre - reach, 0, 1), np.clip(centre + reach, 0, 1)
