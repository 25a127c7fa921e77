"""The one source of noise: the operating system's secure generator.

Nothing is buffered, so nothing can survive a fork or be used twice.
"""

import os
from collections.abc import Callable
from functools import cache

from bitarray import bitarray

TIE_BYTES = 7


def words(count: int) -> memoryview:
    """Uniform 64-bit integers."""
    return memoryview(os.urandom(8 * count)).cast("Q")


def below(limit: int) -> int:
    """A uniform integer from 0 to limit - 1, to within limit / 2**128."""
    return int.from_bytes(os.urandom(16)) % limit


def biased_bits(count: int, threshold: int) -> bitarray:
    """Independent bits, each 1 with a probability of exactly threshold / 2**64."""
    return bits_from(os.urandom(count), threshold, os.urandom)


def bits_from(draws: bytes, threshold: int, more: Callable[[int], bytes]) -> bitarray:
    """One bit for each byte: whether a 64-bit number that begins with it is below `threshold`.

    The first byte decides 255 times in 256. For the ties, `more(n)` is called once and gives the
    other seven bytes of each, in order.
    """
    first, rest = divmod(threshold, 1 << 8 * TIE_BYTES)
    bits = bitarray(endian="little")
    bits.pack(draws.translate(_is_below(first)))
    if ties := draws.count(first):
        tails, at = more(TIE_BYTES * ties), -1
        for start in range(0, len(tails), TIE_BYTES):
            at = draws.index(first, at + 1)
            bits[at] = int.from_bytes(tails[start : start + TIE_BYTES]) < rest
    return bits


@cache
def _is_below(limit: int) -> bytes:
    return bytes(byte < limit for byte in range(256))
