"""An order that cannot lead back to the original's, so no seeded generator makes it."""

import os

import numpy as np

from hushtally_curator.columns import Codes


def secret_order(size: int) -> Codes:
    return np.argsort(np.frombuffer(os.urandom(8 * size), np.uint64))
