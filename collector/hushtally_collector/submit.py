"""Handles the Submit call: admits the sender, checks each batch, stores them and answers."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import cast

import grpc
from google.protobuf.message import DecodeError

from hushtally_collector.admission import AppKeys, RateLimit
from hushtally_collector.checks import check
from hushtally_collector.group_commit import BusyError, Committer
from hushtally_collector.request_timeout import RequestTimeouts
from hushtally_core.clock import Clock
from hushtally_core.protocol import MAX_BATCHES
from hushtally_proto import RETRY_HINT, SERVICE
from hushtally_proto.v1 import collector_pb2 as wire
from hushtally_store.definitions import Definition
from hushtally_store.interface import CheckedBatch

RETRY_SECONDS = 1.0  # suggested to devices when a write is refused or fails; they add backoff
# Parsing can use 50 times a request's size in memory, so larger requests are parsed one at a time.
_LARGE_REQUEST = 2**16

_ACCEPTED = wire.Verdict(outcome=wire.ACCEPTED)
_ONE_ACCEPTED: bytes = wire.SubmitResponse(verdicts=[_ACCEPTED]).SerializeToString()


class CallRefusedError(Exception):
    def __init__(self, code: grpc.StatusCode, detail: str, retry_after: float = 0) -> None:
        self.code, self.detail, self.retry_after = code, detail, retry_after


class SubmitHandler:
    def __init__(self, committer: Committer, clock: Clock, calls_per_second: float = 0) -> None:
        self._committer, self._clock = committer, clock
        self._rate_limit = RateLimit(calls_per_second) if calls_per_second else None
        # A reload replaces these two and never changes them in place, so calls need no lock.
        self.definitions: Mapping[bytes, Definition] = {}
        self.app_keys = AppKeys(())
        self.timeouts, self._parsing = RequestTimeouts(), threading.Lock()
        self._counts_lock = threading.Lock()
        self._counts: Counter[tuple[str, str]] = Counter()

    def handler(self) -> grpc.GenericRpcHandler:
        # On the wire, this is the unary call of collector.proto. Serving it as a stream lets us
        # refuse a sender before reading the request, and cancel a call whose request never comes.
        submit: grpc.RpcMethodHandler[bytes, bytes]
        submit = grpc.stream_unary_rpc_method_handler(self._handle)
        return grpc.method_handlers_generic_handler(SERVICE, {"Submit": submit})

    def counts(self) -> Counter[tuple[str, str]]:
        """Since start-up: ("calls", status), ("batches", outcome) and ("reports", "ACCEPTED")."""
        with self._counts_lock:
            return self._counts.copy()

    def sweep(self) -> None:
        self.timeouts.sweep()
        if self._rate_limit is not None:
            self._rate_limit.forget_idle(time.monotonic())

    def _handle(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            self._admit(context)
            return self.submit(self.timeouts.first(requests, context))
        except CallRefusedError as refusal:
            with self._counts_lock:
                self._counts["calls", refusal.code.name] += 1
            if refusal.retry_after:
                hint = str(math.ceil(refusal.retry_after * 1000))
                context.set_trailing_metadata(((RETRY_HINT, hint),))
            # context.abort would make a reference cycle that keeps the request in memory.
            context.set_code(refusal.code)
            context.set_details(refusal.detail)
            return b""

    def _admit(self, context: grpc.ServicerContext) -> None:
        limit = self._rate_limit
        if limit is not None and (wait := limit.wait_for(context.peer(), time.monotonic())):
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
        """Answer a serialised SubmitRequest with a SubmitResponse, or raise CallRefusedError."""
        with self._parsing if len(request) > _LARGE_REQUEST else nullcontext():
            checked = self._check(request)
        accepted = [each for each in checked if isinstance(each, CheckedBatch)]
        if accepted:
            self._store(accepted)
        refusals = [each for each in checked if not isinstance(each, CheckedBatch)]
        reports = sum([len(batch.reports) // batch.layout.width for batch in accepted])
        with self._counts_lock:
            self._counts["calls", "OK"] += 1
            self._counts["reports", "ACCEPTED"] += reports
            self._counts["batches", "ACCEPTED"] += len(accepted)
            for verdict in refusals:
                self._counts["batches", wire.Outcome.Name(verdict.outcome)] += 1
        if not refusals:
            return _ONE_ACCEPTED * len(accepted)  # concatenating protobufs joins their lists
        verdicts = [_ACCEPTED if isinstance(each, CheckedBatch) else each for each in checked]
        return wire.SubmitResponse(verdicts=verdicts).SerializeToString()

    def _check(self, request: bytes) -> list[CheckedBatch | wire.Verdict]:
        invalid = grpc.StatusCode.INVALID_ARGUMENT
        try:
            batches = wire.SubmitRequest.FromString(request).batches
        except DecodeError:
            raise CallRefusedError(
                invalid, "The request is not a SubmitRequest. See collector.proto."
            ) from None
        if len(batches) > MAX_BATCHES:
            del batches  # otherwise the traceback would keep them in memory
            raise CallRefusedError(invalid, f"The limit is {MAX_BATCHES:,} batches. Send fewer.")
        now, definitions = self._clock(), self.definitions
        return [check(batch, definitions, now) for batch in batches]

    def _store(self, batches: list[CheckedBatch]) -> None:
        try:
            if self._committer.commit(batches):
                return
            code, detail = grpc.StatusCode.UNAVAILABLE, "The collector's store is unavailable."
        except BusyError:
            code, detail = grpc.StatusCode.RESOURCE_EXHAUSTED, "The collector is busy."
        raise CallRefusedError(code, f"{detail} Send the same batches later.", RETRY_SECONDS)
