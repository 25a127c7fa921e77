"""Noise drawn ahead of time for `Metric.perturb`, since the operating system charges by the call.

Each piece is handed out once, and none survives a fork or goes into a copy. A Client does not use
this: it randomises in batches, and draws what each needs.
"""

import mmap
import os
import sys
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Piece = TypeVar("Piece")

MOST_BYTES = 2**14  # of reports' worth in stock

_WIPE_ON_FORK = 18  # Linux's MADV_WIPEONFORK, which Python does not name


class _ByProcessId:
    """Reads as 0 in any process but the one that last set it."""

    _set = (0, 0)

    def __getitem__(self, _: int) -> int:
        owner, value = self._set
        return value if owner == os.getpid() else 0

    def __setitem__(self, _: int, value: int) -> None:
        self._set = (os.getpid(), value)


def _new_mark() -> Any:
    """One number, which is 0 after a fork, even one by C code that runs no Python hook."""
    if sys.platform == "linux":
        page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
        try:  # reading this page costs a fifth of asking for the process id
            page.madvise(_WIPE_ON_FORK)
            return memoryview(page).cast("Q")
        except OSError:
            pass
    return _ByProcessId()


MARK = _new_mark()
if sys.platform != "win32":
    # As well, since an emulator may ignore the advice, and a process id can come round again.
    os.register_at_fork(after_in_child=lambda: MARK.__setitem__(0, 0))


class Stock(Generic[Piece]):
    """`draw(count)` makes that many pieces, each the noise of one report."""

    def __init__(self, draw: Callable[[int], list[Piece]], report_bytes: int) -> None:
        self._draw, self._count, self._most = draw, 1, max(1, MOST_BYTES // max(report_bytes, 8))
        # Code that cannot afford to call `take` may pop from `pieces` while `mark` equals MARK[0].
        self.pieces: list[Piece] = []
        self.mark = -1

    def take(self) -> Piece:
        if self.mark != MARK[0]:
            self.pieces.clear()
            MARK[0] = MARK[0] or 1 + int.from_bytes(os.urandom(7))
            self.mark = MARK[0]
        try:
            return self.pieces.pop()  # atomic, so two threads never get the same piece
        except IndexError:
            # The stock grows with use, so a rare caller draws little.
            fresh, self._count = self._draw(self._count), min(2 * self._count, self._most)
            piece = fresh.pop()
            self.pieces += fresh
            return piece
