"""k-ary randomised response (Warner, 1965; Kairouz, Bonawitz and Ramage, 2016).

Draw u from 0 to 2**64 - 1. If u < k·q, report slot u // q; otherwise report the true slot.
Each false slot is then reported for q draws and the true one for p = 2**64 - (k - 1)·q.
Changing the true slot changes any report's probability by a factor of at most p / q, so
ε = ln(p / q). Rounding q up can only lower that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from hushtally_core.layout import Layout
from hushtally_core.mechanisms import noise
from hushtally_core.mechanisms.randomiser import CategoryRandomiser
from hushtally_core.mechanisms.stock import MARK, Stock
from hushtally_core.mechanisms.thresholds import SCALE, log_above, unlikely_side


@dataclass(frozen=True)
class RandomisedResponse(CategoryRandomiser):
    name = "rr"

    q: int

    @classmethod
    def over(cls, categories: tuple[str, ...], epsilon: float) -> Self:
        return cls(categories, q=unlikely_side(epsilon, others=len(categories) - 1))

    @cached_property
    def layout(self) -> Layout:
        return Layout(symbols=len(self.categories))

    @property
    def rates(self) -> tuple[int, int]:
        return SCALE - (len(self.categories) - 1) * self.q, self.q

    @cached_property
    def epsilon(self) -> float:
        return log_above(*self.rates)

    def randomise(self, inputs: Sequence[int], secrets: Sequence[bytes], scope: bytes) -> bytes:
        q, width = self.q, self.layout.width
        replaced = len(self.categories) * q
        draws = zip(inputs, noise.words(len(inputs)), strict=True)
        return b"".join(
            [(u // q if u < replaced else slot).to_bytes(width, "little") for slot, u in draws]
        )

    def perturber(self) -> Callable[[object], bytes]:
        count, width = len(self.categories), self.layout.width
        symbols = [slot.to_bytes(width, "little") for slot in range(count)]
        if width == 1:  # the very objects that `draw` gives
            symbols = list[Any](memoryview(b"".join(symbols)).cast("c"))
        listed = dict(zip(self.categories, symbols, strict=True))

        def draw(size: int) -> list[bytes]:
            """Each report's replacement, or nothing where the truth is kept."""
            if count > 256:
                slots = (u // self.q for u in noise.words(size))
                return [symbols[slot] if slot < count else b"" for slot in slots]
            # The same law without a long division: k·q draws replace, and evenly.
            drawn: list[bytes] = list(memoryview(noise.small_numbers(size, count)).cast("c"))
            for at in noise.biased_bits(size, SCALE - count * self.q).search(1):
                drawn[at] = b""
            return drawn

        stock = Stock(draw, width)
        pieces = stock.pieces

        def perturb(value: object) -> bytes:
            try:
                replacement = pieces.pop() if stock.mark == MARK[0] else stock.take()
            except IndexError:
                replacement = stock.take()
            return (
                replacement
                or (type(value) is str and listed.get(value))
                or symbols[self.clean(value)]
            )

        return perturb
