"""Any string, with no list: prefix extension (Wang, Li and Jha, 2019) over `pgr`.

Each report joins a group at random. Group g is asked about the first g + 1 bytes of the string and
its end mark, so the last groups are always asked about the whole. Those bytes are hashed to a
point, which is reported as `pgr` does.

The group is drawn without looking at the string. Given the group, the report is `pgr`'s of some
point, so ε is `pgr`'s. The hash is public, and privacy does not rest on it.
"""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from hushtally_core.layout import Layout
from hushtally_core.mechanisms import noise
from hushtally_core.mechanisms.pgr import Planes
from hushtally_core.mechanisms.randomiser import OTHER, plain_text
from hushtally_core.mechanisms.thresholds import MAX_EPSILON, MIN_EPSILON
from hushtally_core.settings import Settings

DEFAULT_BYTES, MAX_BYTES = 32, 64
WHOLE_GROUPS = 8  # so that even the longest string is checked by reports that did not find it

# UTF-8 has neither byte.
END, UNFIT = b"\xff", b"\xfe"

_POINTS = 2**13, 2**15  # in each group: more make chance collisions rarer, and tallies larger


@dataclass(frozen=True)
class Discover(Planes):
    name = "discover"
    keys = ("epsilon", "max_bytes")

    max_bytes: int

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        epsilon = settings.number("epsilon", MIN_EPSILON, MAX_EPSILON)
        longest = settings.whole("max_bytes", 1, MAX_BYTES, default=DEFAULT_BYTES)
        return cls((), *cls.fit(epsilon, *_POINTS), longest)

    @cached_property
    def groups(self) -> int:
        return self.max_bytes + WHOLE_GROUPS

    @cached_property
    def layout(self) -> Layout:
        return Layout(symbols=self.groups * self.geometry.points)

    def clean(self, value: object) -> bytes:
        """A string that is too long is not cut short, since that would make up a new one."""
        with suppress(UnicodeEncodeError):
            text = plain_text(value)
            if text != OTHER and 0 < len(encoded := text.encode()) <= self.max_bytes:
                return encoded
        return UNFIT

    def as_seen(self, value: object) -> str:
        return OTHER if (cleaned := self.clean(value)) == UNFIT else cleaned.decode()

    def point(self, cleaned: bytes, group: int) -> int:
        """The last byte is added after hashing, so that a search hashes each prefix only once."""
        asked = (cleaned + END)[: group + 1]
        hashed = hashlib.shake_128(asked[:-1]).digest(4 * group + 4)[-4:]
        return (int.from_bytes(hashed, "little") + asked[-1]) % self.geometry.points

    def symbol(self, cleaned: bytes, u: int) -> int:
        group = noise.below(self.groups)
        return group * self.geometry.points + self.respond(self.point(cleaned, group), u)
