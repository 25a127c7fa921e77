"""Unary encoding: one bit a slot (Wang, Blocki, Li and Jha, 2017).

The true slot's bit is 1 with probability p and every other bit with probability q, all
independently. Two true slots differ in the laws of just two bits, so any report's probability
changes by a factor of at most (p / q)·((1 - q) / (1 - p)), and ε is its logarithm. Rounding
q up and p down can only lower that.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from bitarray import bitarray

from hushtally_core.layout import Layout
from hushtally_core.mechanisms import noise
from hushtally_core.mechanisms.randomiser import CategoryRandomiser
from hushtally_core.mechanisms.stock import MARK, Stock
from hushtally_core.mechanisms.thresholds import SCALE, log_above, unlikely_side


@dataclass(frozen=True)
class Unary(CategoryRandomiser):
    p: int
    q: int

    @cached_property
    def layout(self) -> Layout:
        return Layout(bits=len(self.categories))

    @property
    def rates(self) -> tuple[int, int]:
        return self.p, self.q

    @cached_property
    def epsilon(self) -> float:
        return log_above(self.p * (SCALE - self.q), self.q * (SCALE - self.p))

    def randomise(self, inputs: Sequence[int], secrets: Sequence[bytes], scope: bytes) -> bytes:
        bits, p = self._all_false(len(inputs)), self.p
        starts = range(0, len(bits), 8 * self.layout.width)
        for start, slot, u in zip(starts, inputs, noise.words(len(inputs)), strict=True):
            bits[start + slot] = u < p
        return bits.tobytes()

    def _all_false(self, count: int) -> bitarray:
        """Reports end to end, before any is given its true slot's bit."""
        stride = 8 * self.layout.width
        bits = noise.biased_bits(stride * count, self.q)
        for padding in range(len(self.categories), stride):
            bits[padding::stride] = 0
        return bits

    def perturber(self) -> Callable[[object], bytes]:
        """Takes a report of slot 0, and swaps that slot's bit with the true slot's."""
        width, slots = self.layout.width, self._slots

        def draw(count: int) -> list[bytes]:
            bits = self._all_false(count)
            bits[:: 8 * width] = noise.biased_bits(count, self.p)
            return list(struct.unpack(f"{width}s" * count, bits))

        stock = Stock(draw, width)
        pieces, unpack = stock.pieces, struct.Struct(f"{width}s").unpack

        def perturb(value: object) -> bytes:
            if (slot := slots.get(value) if type(value) is str else None) is None:
                slot = self.clean(value)
            try:
                report = pieces.pop() if stock.mark == MARK[0] else stock.take()
            except IndexError:
                report = stock.take()
            if (report[0] ^ report[slot >> 3] >> (slot & 7)) & 1:
                swapped = bytearray(report)
                swapped[0] ^= 1
                swapped[slot >> 3] ^= 1 << (slot & 7)
                (report,) = unpack(swapped)  # as `draw` makes them, which matters for one byte
            return report

        return perturb


class SymmetricUnary(Unary):
    """Each bit is flipped with the same probability, 1 / (e ** (ε / 2) + 1)."""

    name = "ue"

    @classmethod
    def over(cls, categories: tuple[str, ...], epsilon: float) -> Self:
        q = unlikely_side(epsilon, parts=2)
        return cls(categories, p=SCALE - q, q=q)


class OptimisedUnary(Unary):
    """p = 1 / 2 and q = 1 / (e ** ε + 1), which gives rare values the least variance."""

    name = "oue"

    @classmethod
    def over(cls, categories: tuple[str, ...], epsilon: float) -> Self:
        return cls(categories, p=SCALE // 2, q=unlikely_side(epsilon))
