"""k-ary randomised response (Warner, 1965; Kairouz, Bonawitz and Ramage, 2016).

Draw u from 0 to 2**64 - 1. If u < k·q, report slot u // q; otherwise report the true slot.
Each false slot is then reported for q draws and the true one for p = 2**64 - (k - 1)·q.
Changing the true slot changes any report's probability by a factor of at most p / q, so
ε = ln(p / q). Rounding q up can only lower that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from hushtally.layout import Layout
from hushtally.mechanisms import noise
from hushtally.mechanisms.randomiser import CategoryRandomiser
from hushtally.mechanisms.stock import MARK, Stock
from hushtally.mechanisms.thresholds import SCALE, log_above, unlikely_side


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
        stock = Stock(lambda count: noise.words(count).tolist(), self.layout.width)
        q, count, pop = self.q, len(self.categories), stock.pieces.pop
        symbols = [slot.to_bytes(self.layout.width, "little") for slot in range(count)]
        listed = dict(zip(self.categories, symbols, strict=True)).get

        def perturb(value: object) -> bytes:
            true = (type(value) is str and listed(value)) or symbols[self.clean(value)]
            try:
                slot = (pop() if stock.mark == MARK[0] else stock.take()) // q
            except IndexError:
                slot = stock.take() // q
            return symbols[slot] if slot < count else true

        return perturb
