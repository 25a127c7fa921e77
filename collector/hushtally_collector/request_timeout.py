"""Cancels calls whose request never arrives, since each of them holds a thread."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

BODY_WAIT = 20.0


class RequestTimeouts:
    def __init__(self) -> None:
        self._since: dict[grpc.ServicerContext, float] = {}

    @contextmanager
    def watching(self, context: grpc.ServicerContext) -> Iterator[None]:
        self._since[context] = time.monotonic()
        try:
            yield
        finally:
            del self._since[context]

    def first(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        """Read the one request of a unary call that is served as a stream."""
        self._since[context] = time.monotonic()  # as in `watching`, which takes five times as long
        try:
            return next(requests, b"")
        finally:
            del self._since[context]

    def sweep(self) -> None:
        now = time.monotonic()
        for context, since in self._since.copy().items():
            if now - since > BODY_WAIT:
                context.cancel()
