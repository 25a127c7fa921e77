"""Encodes cells as a network's inputs, using only the dataset file and no statistic of the rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hushtally_curator.columns import Floats
from hushtally_curator.schema import Field

# The knots of a piecewise-linear encoding, as fractions of a number's range. They are denser at the
# low end, where most amounts lie.
_KNOTS = np.array([0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 1])


def features(inputs: Sequence[Field], cells: Floats) -> NDArray[np.float32]:
    """Saved models depend on this encoding, so changing it changes their file format."""
    parts = []
    for field, column in zip(inputs, cells.T, strict=True):
        if not field.range:
            parts.append((column[:, None] == np.arange(len(field.categories))).astype(np.float32))
            continue
        (low, high), inner = field.range, field.inner_bins
        knots = np.array([low, *inner, high]) if inner else low + (high - low) * _KNOTS
        ramps = ((column[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
        ramps = np.nan_to_num(ramps - 0.5)  # an empty cell is 0, and has an input of its own
        parts += [ramps.astype(np.float32), np.isnan(column)[:, None].astype(np.float32)]
    return np.hstack(parts)
