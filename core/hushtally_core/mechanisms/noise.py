"""The one source of noise: the operating system's secure generator.

Nothing is buffered here, so nothing can survive a fork or be used twice.
"""

import os
from collections.abc import Callable
from functools import lru_cache

from bitarray import bitarray

TIE_BYTES = 7

_TIE = 2
_NO_BITS = bitarray(0, "little")
_MANY = 2048  # bits, from which it pays to work on all at once


def words(count: int) -> memoryview:
    """Uniform 64-bit integers."""
    return memoryview(os.urandom(8 * count)).cast("Q")


def below(limit: int) -> int:
    """A uniform integer from 0 to limit - 1, to within limit / 2**128."""
    return int.from_bytes(os.urandom(16)) % limit


def biased_bits(count: int, threshold: int) -> bitarray:
    """Independent bits, each 1 with a probability of exactly threshold / 2**64."""
    if count < _MANY:
        return bits_from(os.urandom(count), threshold, os.urandom)
    # Compares each bit's number with the threshold, digit by binary digit, for all bits at once.
    size, first, rest = -(-count // 8), threshold >> 56, threshold % 2**56
    bits, tied = bitarray(8 * size, "little"), bitarray(8 * size, "little")
    bits.setall(0)
    tied.setall(1)
    for place in reversed(range(8)):
        digits = bitarray(buffer=os.urandom(size), endian="little")
        if first >> place & 1:
            bits |= tied & ~digits
            tied &= digits
        else:
            tied &= ~digits
    limit = rest << 8
    for at, u in zip(tied.search(1), words(tied.count()), strict=True):
        bits[at] = u < limit
    del bits[count:]
    return bits


def small_numbers(count: int, limit: int) -> bytes:
    """Exactly uniform from 0 to limit - 1, for a limit of at most 256."""
    found = b""
    while len(found) < count:
        found += os.urandom(count + count // 2).translate(*_remainders(limit))
    return found[:count]


@lru_cache(maxsize=256)
def _remainders(limit: int) -> tuple[bytes, bytes]:
    """Each byte's, and the bytes to throw away because they would favour some."""
    return bytes(byte % limit for byte in range(256)), bytes(range(256 - 256 % limit, 256))


def bits_from(draws: bytes, threshold: int, more: Callable[[int], bytes]) -> bitarray:
    """One bit for each byte: whether a 64-bit number that begins with it is below `threshold`.

    The first byte decides 255 times in 256. For the ties, `more(n)` is called once and gives the
    other seven bytes of each, in order.
    """
    marks, rest = _split(threshold)
    marked = draws.translate(marks)
    bits = _NO_BITS.copy()
    bits.pack(marked)
    if _TIE in marked:
        tails, at = more(TIE_BYTES * marked.count(_TIE)), -1
        for start in range(0, len(tails), TIE_BYTES):
            at = marked.index(_TIE, at + 1)
            bits[at] = tails[start : start + TIE_BYTES] < rest
    return bits


@lru_cache(maxsize=256)
def _split(threshold: int) -> tuple[bytes, bytes]:
    """For each first byte, 1 if it is below, _TIE if it ties, else 0; and the other seven bytes."""
    wide = threshold.to_bytes(1 + TIE_BYTES)
    return bytes([1] * wide[0] + [_TIE]).ljust(256, b"\0"), wide[1:]
