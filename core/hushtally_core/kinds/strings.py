"""The two kinds of metric whose value is any string."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from hushtally_core.kinds.kind import Kind, read_epsilon
from hushtally_core.mechanisms.discover import UNFIT, Discover
from hushtally_core.mechanisms.rappor import Rappor
from hushtally_core.settings import Settings
from hushtally_core.values import OTHER, plain_text

MAX_CANDIDATES = 10_000
DEFAULT_BYTES, MAX_BYTES = 32, 64


@dataclass(frozen=True)
class CandidateStrings(Kind):
    """Strings that the analyst can guess. Only those in a list of candidates are estimated."""

    keys = (
        *("candidates", "candidates_file", "epsilon", "lifetime_epsilon"),
        *("bits", "hashes", "cohorts", "f", "p", "q"),
    )
    takes_candidates = True
    description = "any string"
    longest_list = MAX_CANDIDATES
    unlisted_warning = "are longer than any candidate can be, and count as __other__."

    randomiser: Rappor

    @classmethod
    def from_settings(cls, mechanism: Any, settings: Settings) -> Self:
        return cls(mechanism.from_settings(settings))

    def as_seen(self, value: object) -> str:
        return plain_text(value)

    def encode(self, value: object) -> bytes:
        return plain_text(value).encode("utf-8", "surrogatepass")


@dataclass(frozen=True)
class UnknownStrings(Kind):
    """Short strings that no one has listed. The common ones are found from the reports."""

    keys = ("epsilon", "max_bytes")
    takes_candidates = True
    unlisted_warning = "are empty, or longer than max_bytes, and count as __other__."

    randomiser: Discover

    @classmethod
    def from_settings(cls, mechanism: Any, settings: Settings) -> Self:
        epsilon = read_epsilon(settings)
        longest = settings.whole("max_bytes", 1, MAX_BYTES, default=DEFAULT_BYTES)
        return cls(mechanism.up_to(longest, epsilon))

    def encode(self, value: object) -> bytes:
        """A string that is too long is not cut short, since that would make up a new string."""
        with suppress(UnicodeEncodeError):
            text = plain_text(value)
            if text != OTHER and 0 < len(encoded := text.encode()) <= self.max_bytes:
                return encoded
        return UNFIT

    def as_seen(self, value: object) -> str:
        return OTHER if (encoded := self.encode(value)) == UNFIT else encoded.decode()

    @property
    def description(self) -> str:
        return f"any string of up to {self.max_bytes} bytes of UTF-8"

    @property
    def max_bytes(self) -> int:
        return self.randomiser.max_bytes
