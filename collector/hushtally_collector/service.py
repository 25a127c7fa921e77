"""The Submit call: admit, parse, check, store, answer."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import cast

import grpc
from google.protobuf.message import DecodeError

from hushtally_collector.admission import AppKeys, RateLimit
from hushtally_collector.checks import check
from hushtally_collector.committer import BusyError, Committer
from hushtally_collector.definitions import Definition
from hushtally_collector.stores.interface import CheckedBatch
from hushtally_proto import MAX_BATCHES, RETRY_HINT, SERVICE
from hushtally_proto.v1 import collector_pb2 as wire

RETRY_SECONDS = 1.0  # the hint when busy or when the store fails; devices add their own backoff
BODY_WAIT = 20.0  # a call that has not sent its request by then is cut, to free its thread

_ACCEPTED = wire.Verdict(outcome=wire.ACCEPTED)


class CallRefusedError(Exception):
    def __init__(self, code: grpc.StatusCode, detail: str, retry_after: float = 0) -> None:
        self.code, self.detail, self.retry_after = code, detail, retry_after


class Service:
    def __init__(self, committer: Committer, rate_limit: RateLimit | None = None) -> None:
        self._committer, self._rate_limit = committer, rate_limit
        # Each is replaced whole while calls run.
        self.definitions: Mapping[bytes, Definition] = {}
        self.app_keys = AppKeys(())
        self._reading: dict[grpc.ServicerContext, float] = {}
        self._counts_lock = threading.Lock()
        self._counts: Counter[tuple[str, str]] = Counter()

    def handler(self) -> grpc.GenericRpcHandler:
        # On the wire this is the unary call of collector.proto. Taking it as a stream lets us turn
        # a sender away before reading its request, and cut one that never sends it.
        submit: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_unary_rpc_method_handler(
            self._handle
        )
        return grpc.method_handlers_generic_handler(SERVICE, {"Submit": submit})

    def counts(self) -> Counter[tuple[str, str]]:
        """Since start-up: ("calls", status), ("batches", outcome) and ("reports", "ACCEPTED")."""
        with self._counts_lock:
            return self._counts.copy()

    def sweep(self) -> None:
        now = time.monotonic()
        for context, since in self._reading.copy().items():
            if now - since > BODY_WAIT:
                context.cancel()
        if self._rate_limit is not None:
            self._rate_limit.forget_idle(now)

    def _handle(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            self._admit(context)
            self._reading[context] = time.monotonic()
            try:
                request = next(requests, b"")
            finally:
                del self._reading[context]
            return self.submit(request)
        except CallRefusedError as refusal:
            with self._counts_lock:
                self._counts["calls", refusal.code.name] += 1
            if refusal.retry_after:
                hint = str(math.ceil(refusal.retry_after * 1000))
                context.set_trailing_metadata(((RETRY_HINT, hint),))
            # Not context.abort: its exception makes a cycle that keeps the request in memory.
            context.set_code(refusal.code)
            context.set_details(refusal.detail)
            return b""

    def _admit(self, context: grpc.ServicerContext) -> None:
        if self._rate_limit is not None and (
            wait := self._rate_limit.wait_for(context.peer(), time.monotonic())
        ):
            raise CallRefusedError(
                grpc.StatusCode.RESOURCE_EXHAUSTED, "Too many calls. Try again later.", wait
            )
        if self.app_keys:
            metadata = dict(cast("list[tuple[str, str]]", context.invocation_metadata()))
            if not self.app_keys.allow(metadata.get("authorization", "")):
                raise CallRefusedError(
                    grpc.StatusCode.UNAUTHENTICATED,
                    "The app key is missing or wrong. Send it as `authorization: Bearer KEY`.",
                )

    def submit(self, request: bytes) -> bytes:
        """A serialised SubmitResponse, or CallRefusedError."""
        invalid = grpc.StatusCode.INVALID_ARGUMENT
        try:
            batches = wire.SubmitRequest.FromString(request).batches
        except DecodeError:
            raise CallRefusedError(
                invalid, "The request is not a SubmitRequest. See collector.proto."
            ) from None
        if len(batches) > MAX_BATCHES:
            raise CallRefusedError(invalid, f"The limit is {MAX_BATCHES:,} batches. Send fewer.")
        now, definitions = time.time(), self.definitions
        checked = [check(batch, definitions, now) for batch in batches]
        accepted = [each for each in checked if isinstance(each, CheckedBatch)]
        if accepted:
            self._store(accepted)
        verdicts = [_ACCEPTED if isinstance(each, CheckedBatch) else each for each in checked]
        with self._counts_lock:
            self._counts["calls", "OK"] += 1
            self._counts["reports", "ACCEPTED"] += sum(
                len(batch.reports) // batch.layout.width for batch in accepted
            )
            for verdict in verdicts:
                self._counts["batches", wire.Outcome.Name(verdict.outcome)] += 1
        return wire.SubmitResponse(verdicts=verdicts).SerializeToString()

    def _store(self, batches: list[CheckedBatch]) -> None:
        try:
            if self._committer.commit(batches):
                return
            code, detail = grpc.StatusCode.UNAVAILABLE, "The collector's store is unavailable."
        except BusyError:
            code, detail = grpc.StatusCode.RESOURCE_EXHAUSTED, "The collector is busy."
        raise CallRefusedError(code, f"{detail} Send the same batches later.", RETRY_SECONDS)
