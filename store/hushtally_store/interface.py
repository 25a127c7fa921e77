"""What a store does. tests/store/test_stores.py holds every store to it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from hushtally_core.clock import Clock
from hushtally_core.errors import HushtallyError
from hushtally_core.layout import Layout
from hushtally_store.counting import Counts

FORMAT = 1

END_OF_TIME = 10**12 - 1

# Ids outlive their period's window by this many seconds, for calls in flight as it closes and for
# collectors whose clocks differ.
ID_MARGIN = 3600


class StoreError(HushtallyError):
    """The store is unreachable, full or unusable. The message holds no secret."""


class DamagedTallyError(StoreError):
    """Importing a backup replaces the tally."""


class PartlyStoredError(StoreError):
    """Some shards failed. Every batch but those with these ids is durable."""

    def __init__(self, message: str, ids: Collection[bytes] = ()) -> None:
        super().__init__(message)
        self.ids = ids


@dataclass(frozen=True, order=True)
class Series:
    """What a tally counts."""

    fingerprint: bytes
    start: int
    labels: str  # JSON, with sorted keys


@dataclass(frozen=True)
class CheckedBatch:
    id: bytes
    closes: int  # when its period stops being accepted
    series: Series
    layout: Layout
    reports: bytes


@dataclass(frozen=True)
class Tally:
    """The part of a series' counts that one store, or one shard of it, counted.

    Counts under one origin only grow. So of two copies the larger is the newer, and a backup can
    be imported any number of times.
    """

    series: Series
    origin: str  # "" for this store's own, unless read with `named`
    counts: Counts


@dataclass(frozen=True)
class Backlog:
    entries: int = 0  # acknowledged, and not counted yet
    set_aside: int = 0  # found corrupt, ever


class Store(ABC):
    """Get one from `open_store`. Only `name`, `close` and use in a `with` block are public.

    Any method may raise StoreError, and every write is safe to repeat. Safe across threads.
    """

    name: str  # for messages; holds no password
    clock: Clock  # gives the date to the store, and to a collector that serves it

    @abstractmethod
    def revision(self) -> bytes:
        """Changes whenever `documents` does, and is cheap to ask for."""

    @abstractmethod
    def documents(self) -> dict[bytes, tuple[str, bool]]:
        """By fingerprint, each definition's document and whether it is retired."""

    @abstractmethod
    def put_document(self, fingerprint: bytes, document: str) -> None: ...

    @abstractmethod
    def set_retired(self, fingerprint: bytes, retired: bool) -> None: ...

    @abstractmethod
    def append(self, batches: Sequence[CheckedBatch]) -> None:
        """Keep each batch whose id is new for its `closes`. Returns once that is durable."""

    @abstractmethod
    def tallies(
        self,
        fingerprint: bytes,
        layout: Layout,
        since: int = 0,
        before: int = END_OF_TIME,
        *,
        named: bool = False,
    ) -> Iterator[Tally]:
        """Of periods that begin from `since` and before `before`. Call `settle` first."""

    @abstractmethod
    def report_count(self, fingerprint: bytes) -> int: ...

    @abstractmethod
    def merge(self, tally: Tally) -> int:
        """Keep the larger of this and the stored copy. Returns the reports gained."""

    @abstractmethod
    def ids(self) -> Iterator[tuple[int, list[bytes]]]:
        """Remembered batch ids, some at a time, with when their period closes."""

    @abstractmethod
    def remember(self, closes: int, ids: Sequence[bytes]) -> None:
        """Treat these ids as counted."""

    @abstractmethod
    def delete_tallies(self, fingerprint: bytes, before: int) -> None:
        """Of periods that begin before `before`."""

    @abstractmethod
    def tidy(self) -> None:
        """Let go of what is no longer needed, such as the ids of closed periods."""

    @abstractmethod
    def close(self) -> None: ...

    # A store that counts as it appends has no backlog, and keeps these five as they are.

    def aggregate(self) -> int:
        """Count some of the backlog. Returns how many entries."""
        return 0

    def settle(self) -> None:
        """Return once everything acknowledged before the call is in the tallies."""
        return

    def backlog(self) -> Backlog:
        return Backlog()

    def weaknesses(self) -> list[str]:
        """Settings under which an acknowledged report could be lost."""
        return []

    def usage(self) -> dict[str, tuple[float, int]]:
        """The CPU seconds and resident bytes of each server behind the store."""
        return {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def wrong_format(name: str, found: object) -> StoreError:
    return StoreError(
        f"The store {name} has format {found}, and this hushtally reads format {FORMAT}."
        " Upgrade hushtally, or choose another store."
    )
