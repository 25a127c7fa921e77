"""A metric whose value is a number in a public range."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from hushtally_core.kinds.kind import Kind, read_epsilon
from hushtally_core.mechanisms.numbers import WHOLE, NumberRandomiser
from hushtally_core.settings import Settings
from hushtally_core.values import plain_number

MAX_BOUND = 1e100


@dataclass(frozen=True)
class Numbers(Kind):
    keys = ("range", "epsilon")
    answer = "mean"
    value_type = float
    misfits = (math.nan, math.inf)
    unlisted_warning = (
        "are NaN or a word. As on a device, they count as the middle of the range,"
        " which pulls the mean toward it."
    )

    randomiser: NumberRandomiser
    low: float
    high: float

    @classmethod
    def from_settings(cls, mechanism: Any, settings: Settings) -> Self:
        low, high = settings.bounds("range", MAX_BOUND)
        return cls(mechanism.at(read_epsilon(settings)), low, high)

    @classmethod
    def restore(cls, mechanism: Any, listed: tuple[str, ...], parameters: dict[str, int]) -> Self:
        own = dict(parameters)
        low, high = struct.unpack(">dd", struct.pack(">QQ", own.pop("low"), own.pop("high")))
        return cls(mechanism(**own), low, high)

    @staticmethod
    def default_mechanism(settings: Settings) -> str:
        return "hybrid"

    def as_seen(self, value: object) -> float:
        """A number is clamped to the range. Anything else counts as the middle of the range."""
        if math.isnan(number := plain_number(value)):
            return (self.low + self.high) / 2
        return min(max(number, self.low), self.high)

    def encode(self, value: object) -> int:
        return round((self.as_seen(value) - self.low) / (self.high - self.low) * WHOLE)

    @property
    def description(self) -> str:
        return f"numbers, clamped to {self.low:,.12g} and {self.high:,.12g}"

    @property
    def examples(self) -> Sequence[float]:
        return self.range

    @property
    def parameters(self) -> dict[str, int]:
        """A fingerprint holds only integers, so each bound is given as the bits of its float."""
        low, high = struct.unpack(">QQ", struct.pack(">dd", self.low, self.high))
        return super().parameters | {"low": low, "high": high}

    @property
    def range(self) -> tuple[float, float]:
        return self.low, self.high
