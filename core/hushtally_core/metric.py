"""A metric: one question, and the way that its answers are randomised."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from hushtally_core.kinds.kind import Kind
from hushtally_core.layout import Layout
from hushtally_core.mechanisms.randomiser import Sampler
from hushtally_core.protocol import FINGERPRINT_BYTES

SECRET_BYTES = 32  # of the secret from which a device derives its permanent noise


@dataclass(frozen=True, repr=False)
class Metric:
    """One metric of a registry. Get one from `load_registry`."""

    app: str
    name: str
    kind: Kind  # for hushtally's own packages; apps should not rely on it
    unit: str
    period: str
    max_reports: int
    description: str = ""
    candidates: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Metric {self.app}/{self.name}: {self.mechanism}, epsilon={self.epsilon:g}>"

    @property
    def mechanism(self) -> str:
        return self.kind.randomiser.name

    @property
    def categories(self) -> tuple[str, ...]:
        """The declared categories, then `__other__`. Empty for numbers, or any string."""
        return self.kind.categories

    @property
    def range(self) -> tuple[float, float] | None:
        """For numbers, the bounds that values are clamped to. Otherwise None."""
        return self.kind.range

    @property
    def epsilon(self) -> float:
        """The ε of one report, from the probabilities really used. Never above the declared ε."""
        return self.kind.randomiser.epsilon

    @property
    def lifetime_epsilon(self) -> float | None:
        """For RAPPOR, the ε of any number of one device's reports of one value. Else None."""
        return self.kind.randomiser.lifetime_epsilon

    @cached_property
    def layout(self) -> Layout:
        return self.kind.randomiser.layout

    @cached_property
    def report_bytes(self) -> int:
        return self.layout.width

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash of all that gives a report its meaning. docs/protocol.md specifies it."""
        parameters = (f"{name}={value}" for name, value in sorted(self.kind.parameters.items()))
        parts = (
            *("hushtally-metric-1", self.app, self.name, self.mechanism, self.unit, self.period),
            ",".join(parameters),
            *self.categories,
        )
        framed = b"".join(b"%d:%b," % (len(data), data) for data in map(str.encode, parts))
        return hashlib.sha256(framed).digest()[:FINGERPRINT_BYTES]

    def perturb(self, value: object) -> bytes:
        """One report of `value`, with no cap and no network. RAPPOR acts as a new device."""
        return self.kind.randomiser.randomise(self.kind.encode(value))

    def sampler(self, secret: bytes) -> Sampler:
        """What the device that holds `secret` runs: a function from `kind.encode`'s result."""
        return self.kind.randomiser.on_device(secret, f"{self.app}/{self.name}".encode())
