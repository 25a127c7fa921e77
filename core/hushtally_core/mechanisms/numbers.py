"""What the mechanisms for numbers share.

A value is clamped to the range, and rounded at random to a step of a grid, so that its mean is
kept. Floating point only ever chooses that step. The noise is integers, and each mechanism's ε
holds between any two steps, so it holds between any two values.
"""

import math
import struct
import sys
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from hushtally_core.mechanisms import noise
from hushtally_core.mechanisms.randomiser import OneSymbol
from hushtally_core.mechanisms.thresholds import MAX_EPSILON, MIN_EPSILON
from hushtally_core.settings import Settings

WHOLE = 2**32  # the position of the range's top
MAX_BOUND = 1e100


@dataclass(frozen=True)
class NumberRandomiser(OneSymbol):
    """Its inputs are positions in the range, from 0 to WHOLE."""

    keys = ("range", "epsilon")

    # The bits of 64-bit floats, because a fingerprint holds only integers.
    low: int
    high: int

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        low, high = struct.unpack(">QQ", struct.pack(">dd", *settings.bounds("range", MAX_BOUND)))
        return cls((), low, high, *cls.fit(settings.number("epsilon", MIN_EPSILON, MAX_EPSILON)))

    @staticmethod
    @abstractmethod
    def fit(epsilon: float) -> tuple[int, ...]:
        """The mechanism's own fields."""

    @cached_property
    def range(self) -> tuple[float, float]:
        low, high = struct.unpack(">dd", struct.pack(">QQ", self.low, self.high))
        return low, high

    def as_seen(self, value: object) -> float:
        """What is not a number counts as the middle of the range."""
        (low, high), number = self.range, plain_number(value)
        return (low + high) / 2 if math.isnan(number) else min(max(number, low), high)

    def clean(self, value: object) -> int:
        low, high = self.range
        return round((self.as_seen(value) - low) / (high - low) * WHOLE)


def step_of(position: int, steps: int) -> int:
    """From 0 to `steps`."""
    return (position * steps + noise.below(WHOLE)) // WHOLE


def plain_number(value: Any) -> float:
    """Without calling a subclass's methods. NaN for anything that is not a number."""
    kind = type(value)
    if issubclass(kind, float):
        return float.__float__(value)
    if issubclass(kind, int):
        return float(min(max(int.__index__(value), -(2**1000)), 2**1000))
    # A module that the app has not imported cannot have made the value.
    decimal, fractions, numpy = map(sys.modules.get, ("decimal", "fractions", "numpy"))
    with suppress(Exception):  # such as a signalling NaN
        if decimal and issubclass(kind, decimal.Decimal):
            return float(decimal.Decimal.__float__(value))
        if fractions and kind is fractions.Fraction:
            return float(min(max(value, -(2**1000)), 2**1000))
        if numpy and any(kind is numpy.dtype(code).type for code in "?bhilqBHILQefdg"):
            return float(value)
    return math.nan
