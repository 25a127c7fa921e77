"""Holds noise that was drawn ahead, because one large draw costs far less than many small ones.

Two reports with the same noise would give their true values away. So each piece is handed out only
once, and a forked child throws away all that its parent drew. Every buffer notes the process's
mark when it draws, and uses its pieces only while the mark is unchanged. A fork clears the mark.
"""

import mmap
import os
import sys
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Piece = TypeVar("Piece")

MOST_BYTES = 2**14  # of noise in one buffer

_WIPE_ON_FORK = 18  # Linux's MADV_WIPEONFORK, which Python does not name


class _ByProcessId:
    """A mark for systems other than Linux. It reads as 0 in any process but the one that set it."""

    _set = (0, 0)

    def __getitem__(self, _: int) -> int:
        owner, value = self._set
        return value if owner == os.getpid() else 0

    def __setitem__(self, _: int, value: int) -> None:
        self._set = (os.getpid(), value)


def _new_mark() -> Any:
    """A cell for one number, which is 0 after a fork, even if C code forked and no hook ran."""
    if sys.platform == "linux":
        page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
        try:  # reading this page costs a fifth of asking for the process id
            page.madvise(_WIPE_ON_FORK)
            return memoryview(page).cast("Q")
        except OSError:
            pass
    return _ByProcessId()


_MARK = _new_mark()


def discard() -> None:
    """Makes every buffer in this process throw away what it holds, before its next use."""
    _MARK[0] = 0


if sys.platform != "win32":
    # A second guard: an emulator may ignore MADV_WIPEONFORK, and a process id can be reused.
    os.register_at_fork(after_in_child=discard)


class NoiseBuffer(Generic[Piece]):
    """`draw(count)` makes `count` pieces of noise, each of about `piece_bytes`."""

    def __init__(self, draw: Callable[[int], list[Piece]], piece_bytes: int) -> None:
        self._draw, self._most = draw, max(1, MOST_BYTES // max(piece_bytes, 8))
        # One tuple, so that no thread can see a mark beside pieces drawn under another mark.
        self._held: tuple[int, list[Piece]] = (-1, [])
        self._count = 1

    def take(self) -> Piece:
        mark, pieces = self._held
        if mark != _MARK[0]:
            return self._refill(1)
        try:
            return pieces.pop()  # atomic, so two threads never get the same piece
        except IndexError:  # the buffer grows with use, so a rare caller draws little
            return self._refill(min(4 * self._count, self._most))

    def _refill(self, count: int) -> Piece:
        mark = _MARK[0] = _MARK[0] or 1 + int.from_bytes(os.urandom(7))
        pieces = self._draw(count)
        piece = pieces.pop()
        self._held, self._count = (mark, pieces), count
        return piece
