"""Counts how often each bit is set over many rows: a positional population count.

Unpacking bits into bytes makes eight times the data. So blocks of rows first go through carry-save
adders, which turn three blocks into one of the same weight and one of twice the weight in five
logical operations. Only the few blocks that are left at the end are unpacked.
"""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.uint8]

# Large blocks spread the cost of a call to numpy, and small ones leave less to unpack.
_BLOCK_BYTES = (2**12, 2**16)
_BLOCKS_WANTED = 24


def count_bits(rows: Rows) -> NDArray[np.int64]:
    """For each bit position, lowest first, the number of rows in which that bit is set."""
    size = min(max(rows.size // _BLOCKS_WANTED, _BLOCK_BYTES[0]), _BLOCK_BYTES[1])
    height = max(1, size // rows.shape[1])
    blocks = len(rows) // height
    if blocks < 6:
        return _unpacked(rows)
    whole = np.ascontiguousarray(rows[: blocks * height]).reshape(blocks, height, -1)
    levels: list[list[Rows]] = [[] for _ in range(blocks.bit_length())]  # level i weighs 2**i
    for block in whole:
        for waiting in levels:
            if len(waiting) < 2:
                waiting.append(block)
                break
            one, other = waiting
            odd, carry = one ^ other, one & other
            waiting[:] = [odd ^ block]
            odd &= block
            carry |= odd
            block = carry
    totals = _unpacked(rows[blocks * height :])
    for level, waiting in enumerate(levels):
        for block in waiting:
            totals += _unpacked(block) << level
    return totals


def _unpacked(rows: Rows) -> NDArray[np.int64]:
    bits = np.unpackbits(rows, axis=1, bitorder="little")
    # Up to 255 rows can be added eight bytes at a time, since no byte overflows into the next.
    groups = len(rows) // 255
    lanes = bits[: groups * 255].view(np.uint64).reshape(255, -1).sum(axis=0, dtype=np.uint64)
    rest = bits[groups * 255 :].view(np.uint64).sum(axis=0, dtype=np.uint64)
    parts = np.concatenate([lanes, rest]).view(np.uint8).reshape(groups + 1, -1)
    return np.asarray(parts.sum(axis=0, dtype=np.int64))
