"""The plan of one training run. The sites and the coordinator each derive the noise from it."""

import math
from dataclasses import dataclass

from hushtally_core.errors import InputError, choices, require
from hushtally_federated.training.accounting import calibrate

TRUSTS, UNITS = ("local", "central"), ("row", "client")
MAX_ROUNDS = 100_000

# σ is multiplied by this, which is far more than rounding can add to a clipped vector's norm.
SLACK = 1.001


@dataclass(frozen=True, kw_only=True)
class Plan:
    epsilon: float
    delta: float
    trust: str
    unit: str
    rounds: int
    sample: float
    """The fraction of the sites that take part in each round."""
    batch: float
    """When ε protects rows: the fraction of its rows that a site uses in each of its turns."""
    local_steps: int
    adaptive: bool
    clipped: bool = True
    noised: bool = True

    def __post_init__(self) -> None:
        for name, value, known in (("trust", self.trust, TRUSTS), ("unit", self.unit, UNITS)):
            if value not in known:
                raise InputError(f"Unknown {name} {value!r:.40}. {choices(str(value), known)}")
        if {type(self.adaptive), type(self.clipped), type(self.noised)} != {bool}:
            raise InputError("A plan's switches must be true or false.")
        require("rounds", self.rounds, 1, MAX_ROUNDS)
        require("sample", self.sample, 1e-4, 1.0)
        require("batch", self.batch, 1e-6, 1.0)
        require("local_steps", self.local_steps, 1, 1000)

    @property
    def secret_sample(self) -> bool:
        """Whether each site secretly draws whether to take part, which amplifies privacy.

        Under local trust the coordinator sees who answers. When ε protects a row, the site's other
        rows reveal whether it took part. So only central trust with whole clients qualifies.
        """
        return (self.trust, self.unit) == ("central", "client")

    @property
    def turns(self) -> int:
        """The most rounds that a site answers."""
        return self.rounds if self.secret_sample else turns_of(self.rounds, self.sample)

    @property
    def rate(self) -> float:
        """The secret sampling rate: the probability that a turn uses a given row or client."""
        return self.sample if self.secret_sample else self.batch if self.unit == "row" else 1.0

    @property
    def sigma(self) -> float:
        return calibrate(self.epsilon, self.delta, self.rate, self.turns)

    def signal_to_noise(self, sites: int) -> float:
        """When ε protects clients: the sum of all updates, if they agreed, over all the noise."""
        updates = sites * self.turns * self.rate
        draws = sites * self.turns if self.trust == "local" else self.rounds
        return updates / (self.sigma * math.sqrt(draws))


def turns_of(rounds: int, sample: float) -> int:
    return math.ceil(round(rounds * sample, 6))
