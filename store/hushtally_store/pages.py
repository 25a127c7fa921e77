"""How both stores keep counts: in pages, so that a small batch rewrites little of a large tally.

A page is 128 cells of the flattened matrix, as little-endian doubles. Doubles are exact up to
2**53, and are the only numbers that Redis's Lua has. A page of zeros is not stored.
"""

from collections.abc import Iterable

import numpy as np

from hushtally_core.layout import Layout
from hushtally_store import counting
from hushtally_store.counting import Counts, zeros
from hushtally_store.interface import StoreError

CELLS = 128
_CELL = np.dtype("<f8")


def split(counts: Counts) -> dict[int, bytes]:
    padded = np.zeros((-(-counts.size // CELLS), CELLS), _CELL)
    padded.reshape(-1)[: counts.size] = counts.reshape(-1)
    return {int(page): padded[page].tobytes() for page in np.flatnonzero(padded.any(axis=1))}


def of_reports(layout: Layout, reports: bytes) -> dict[int, bytes]:
    """Count reports into pages. If they have no bits, the tally's size does not affect the cost."""
    if layout.bits or max_cells(layout, reports) == layout.symbols:
        return split(counting.count(layout, reports))
    page, cell = np.divmod(counting.symbols_of(layout, counting.as_rows(layout, reports)), CELLS)
    used, row = np.unique(page, return_inverse=True)
    counts = np.bincount(row * CELLS + cell, minlength=len(used) * CELLS).astype(_CELL)
    return dict(zip(used.tolist(), map(bytes, counts.reshape(-1, CELLS)), strict=True))


def max_cells(layout: Layout, reports: bytes) -> int:
    """An upper bound on the cells in the pages that these reports change."""
    row = 1 + layout.bits
    return min(layout.symbols * row, len(reports) // layout.width * (row + CELLS))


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
