"""The one source of noise: the operating system's secure generator.

Nothing is buffered here, so nothing can survive a fork or be used twice.
"""

import os
from collections.abc import Callable
from functools import lru_cache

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
    marks, rest = _split(threshold)
    marked = draws.translate(marks)
    if ties := marked.count(b"%"):
        tails = more(TIE_BYTES * ties)
        settled = [tails[at : at + TIE_BYTES] < rest for at in range(0, len(tails), TIE_BYTES)]
        marked = marked.replace(b"%", b"%c") % tuple(settled)  # puts each in its place
    bits = bitarray(0, "little")
    bits.pack(marked)
    return bits


@lru_cache(maxsize=256)
def _split(threshold: int) -> tuple[bytes, bytes]:
    """For each first byte, 1 if it is below, % if it ties, else 0; and the other seven bytes."""
    wide = threshold.to_bytes(1 + TIE_BYTES)
    return (b"\1" * wide[0] + b"%").ljust(256, b"\0"), wide[1:]
