"""How both stores keep counts: in pages, so that a small batch rewrites little of a large tally.

A page is 128 cells of the flattened matrix, as little-endian doubles. They are exact up to 2**53,
and they are the one kind of number that Redis's Lua has. A page of zeros is not kept.
"""

from collections.abc import Iterable

import numpy as np

from hushtally.layout import Layout
from hushtally_collector.counting import Counts, zeros
from hushtally_collector.stores.interface import StoreError

CELLS = 128
_CELL = np.dtype("<f8")


def split(counts: Counts) -> dict[int, bytes]:
    padded = np.zeros((-(-counts.size // CELLS), CELLS), _CELL)
    padded.reshape(-1)[: counts.size] = counts.reshape(-1)
    return {int(page): padded[page].tobytes() for page in np.flatnonzero(padded.any(axis=1))}


def join(layout: Layout, pages: Iterable[tuple[int, bytes]]) -> Counts:
    counts = zeros(layout)
    for page, data in pages:
        cells = counts.reshape(-1)[page * CELLS : (page + 1) * CELLS]
        if page < 0 or not len(cells) or len(data) != CELLS * _CELL.itemsize:
            raise StoreError("A tally in the store is damaged. Restore the store from a backup.")
        cells[:] = np.frombuffer(data, _CELL, len(cells))
    return counts


def add(one: bytes, other: bytes) -> bytes:
    return (np.frombuffer(one, _CELL) + np.frombuffer(other, _CELL)).astype(_CELL).tobytes()
