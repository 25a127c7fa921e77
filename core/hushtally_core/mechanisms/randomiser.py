"""What every mechanism provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

from hushtally_core.layout import Layout
from hushtally_core.mechanisms import noise
from hushtally_core.mechanisms.thresholds import MAX_EPSILON, MIN_EPSILON
from hushtally_core.settings import MAX_ENTRY_CHARACTERS, Settings
from hushtally_core.textfile import normal

OTHER = "__other__"
MAX_CATEGORIES = 200_000


@dataclass(frozen=True)
class Randomiser(ABC):
    """A mechanism with its parameters. Every field goes into the metric's fingerprint."""

    name: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]  # what it reads from the registry

    categories: tuple[str, ...]  # ends with OTHER; empty for numbers, or any string

    @classmethod
    @abstractmethod
    def from_settings(cls, settings: Settings) -> Self: ...

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @property
    @abstractmethod
    def epsilon(self) -> float:
        """Of one report, from the thresholds really used."""

    @property
    def lifetime_epsilon(self) -> float | None:
        """Of any number of reports of one value, if the mechanism has permanent noise."""
        return None

    @abstractmethod
    def clean(self, value: object) -> Any:
        """Any object at all, as an input to `randomise`. Never raises or runs the object's code."""

    def as_seen(self, value: object) -> str | float:
        """What `value` counts as, before any noise."""
        return plain_text(value)

    @abstractmethod
    def randomise(self, inputs: Sequence[Any], secrets: Sequence[bytes], scope: bytes) -> bytes:
        """One report for each input, end to end.

        Permanent noise comes from the secret of each input's device, and from `scope`, which
        names the metric. Other mechanisms ignore both.
        """

    @abstractmethod
    def perturber(self) -> Callable[[object], bytes]:
        """A function from any object to one report by a new device, with `randomise`'s law.

        Whether equal reports are the same object must depend on their bytes alone. Pickle writes
        that down, so otherwise it could tell a true report from a false one.
        """

    def forget(self) -> None:  # noqa: B027 - most keep nothing
        """Let go of any true values that were kept in memory."""

    def __getstate__(self) -> dict[str, object]:
        """A copy gets nothing that was worked out on the way."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def parameters(self) -> dict[str, int]:
        names = sorted(field.name for field in fields(self) if field.name != "categories")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class OneSymbol(Randomiser):
    """A mechanism that makes each report on its own, as one symbol."""

    @abstractmethod
    def symbol(self, cleaned: Any, u: int) -> int:
        """`u` is a fresh, uniform 64-bit integer."""

    def randomise(self, inputs: Sequence[Any], secrets: Sequence[bytes], scope: bytes) -> bytes:
        width, symbols = self.layout.width, map(self.symbol, inputs, noise.words(len(inputs)))
        return b"".join([symbol.to_bytes(width, "little") for symbol in symbols])

    def perturber(self) -> Callable[[object], bytes]:
        return lambda value: self.randomise([self.clean(value)], (), b"")


@dataclass(frozen=True)
class CategoryRandomiser(Randomiser):
    """A mechanism over a closed list. Its inputs are slots: positions in `categories`."""

    keys = ("categories", "categories_file", "epsilon")

    @staticmethod
    def read(settings: Settings) -> tuple[tuple[str, ...], float]:
        listed = settings.entries_or_file("categories", MAX_CATEGORIES)
        if OTHER in listed:
            settings.fail(f"{OTHER} is added to every list of categories. Remove it from yours.")
        return (*listed, OTHER), settings.number("epsilon", MIN_EPSILON, MAX_EPSILON)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls.over(*cls.read(settings))

    @classmethod
    @abstractmethod
    def over(cls, categories: tuple[str, ...], epsilon: float) -> Self: ...

    @property
    @abstractmethod
    def rates(self) -> tuple[int, int]:
        """Thresholds for a report counting toward a slot: if that is the true one, and if not."""

    @cached_property
    def _slots(self) -> dict[str, int]:
        return {category: slot for slot, category in enumerate(self.categories)}

    def clean(self, value: object) -> int:
        return self._slots.get(plain_text(value), len(self.categories) - 1)

    def as_seen(self, value: object) -> str:
        return self.categories[self.clean(value)]


def plain_text(value: object) -> str:
    """A string in its normal form, without calling a subclass's methods.

    Anything else is OTHER. So is a string longer than any category, which could be slow to
    normalise and large to hold.
    """
    if type(value) is not str:
        if not issubclass(type(value), str):
            return OTHER
        value = str.__str__(value)
    return normal(value) if len(value) <= MAX_ENTRY_CHARACTERS else OTHER
