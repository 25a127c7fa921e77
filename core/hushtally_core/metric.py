"""A metric: one question, and the way that its answers are randomised."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from hushtally_core.mechanisms.numbers import NumberRandomiser
from hushtally_core.mechanisms.randomiser import Randomiser
from hushtally_core.protocol import FINGERPRINT_BYTES

SECRET_BYTES = 32

# Reports are made this many bytes at a time, which bounds the noise held in memory.
_CHUNK_BYTES = 2**16


@dataclass(frozen=True, repr=False)
class Metric:
    """Get one from `load_registry`."""

    app: str
    name: str
    _randomiser: Randomiser
    unit: str
    period: str
    max_reports: int
    description: str = ""
    candidates: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Metric {self.app}/{self.name}: {self.mechanism}, epsilon={self.epsilon:g}>"

    @property
    def mechanism(self) -> str:
        return self._randomiser.name

    @property
    def categories(self) -> tuple[str, ...]:
        """The declared categories, then `__other__`. Empty for numbers, or any string."""
        return self._randomiser.categories

    @property
    def range(self) -> tuple[float, float] | None:
        """For numbers, the bounds that values are clamped to. Otherwise None."""
        numbers = self._randomiser
        return numbers.range if isinstance(numbers, NumberRandomiser) else None

    @property
    def epsilon(self) -> float:
        """Of one report, from the probabilities really used. Never above the declared one."""
        return self._randomiser.epsilon

    @property
    def lifetime_epsilon(self) -> float | None:
        """For RAPPOR, of any number of one device's reports of one value. Otherwise None."""
        return self._randomiser.lifetime_epsilon

    @cached_property
    def report_bytes(self) -> int:
        return self._randomiser.layout.width

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash of all that gives a report its meaning. docs/protocol.md specifies it."""
        parameters = (f"{name}={value}" for name, value in self._randomiser.parameters.items())
        parts = (
            *("hushtally-metric-1", self.app, self.name, self.mechanism, self.unit, self.period),
            ",".join(parameters),
            *self.categories,
        )
        framed = b"".join(b"%d:%b," % (len(data), data) for data in map(str.encode, parts))
        return hashlib.sha256(framed).digest()[:FINGERPRINT_BYTES]

    def perturb(self, value: object) -> bytes:
        """One report of `value`, with no cap and no network. RAPPOR acts as a new device."""
        return self._perturb(value)

    @cached_property
    def _perturb(self) -> Callable[[object], bytes]:
        return self._randomiser.perturber()

    def _randomise(self, inputs: Sequence[Any], secrets: Sequence[bytes]) -> bytes:
        """How a device makes reports: one for each cleaned value, under its device's secret."""
        randomise, (scope, step) = self._randomiser.randomise, self._scope_and_step
        if len(inputs) <= step:
            return randomise(inputs, secrets, scope)
        starts = range(0, len(inputs), step)
        return b"".join(
            [randomise(inputs[at : at + step], secrets[at : at + step], scope) for at in starts]
        )

    @cached_property
    def _scope_and_step(self) -> tuple[bytes, int]:
        step = max(1, _CHUNK_BYTES // max(self.report_bytes, 16))
        return f"{self.app}/{self.name}".encode(), step

    def __getstate__(self) -> dict[str, object]:
        """A copy must not get the noise that is in stock."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
