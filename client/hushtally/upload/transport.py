"""One call to the collector. gRPC and protobuf load here, on first use: they are slow to import."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from hushtally import policy, threads
from hushtally_core.endpoint import Endpoint, is_tls_failure
from hushtally_core.errors import HushtallyError
from hushtally_proto import RETRY_HINT, SUBMIT

if TYPE_CHECKING:
    import grpc

    from hushtally_proto.v1.collector_pb2 import SubmitRequest, Verdict


@dataclass(frozen=True)
class Batch:
    id: bytes
    fingerprint: bytes
    period_start: int
    labels: Mapping[str, str]
    reports: bytes


class Fate(enum.Enum):
    ACCEPTED = enum.auto()
    NOT_YET = enum.auto()
    REFUSED = enum.auto()


@dataclass(frozen=True)
class Answer:
    fate: Fate
    detail: str = ""


class CallError(HushtallyError):
    """The call failed, so its batches may or may not be stored."""

    def __init__(self, status: str, detail: str = "", retry_after: float = 0) -> None:
        super().__init__(f"{status}: {detail[:300]!r}" if detail else status)
        self.status, self.retry_after = status, retry_after
        self.tls_failed = is_tls_failure(detail)
        # The collector or a proxy will never take this request, but may take its parts.
        self.unfit = status == "INVALID_ARGUMENT" or any(
            sign in detail for sign in ("larger than max", "status: 413")
        )


def request_of(batches: Sequence[Batch]) -> "SubmitRequest":
    from hushtally_proto.v1 import collector_pb2

    return collector_pb2.SubmitRequest(batches=[vars(batch) for batch in batches])


class Transport:
    """Opens a channel for each call, so that between calls a fork finds nothing of ours in gRPC."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.lock = threads.Lock()
        self.calling = False
        # Counts cancellations. A call does not start if there has been one since `ticket` was read.
        self.ticket = 0
        self.channel: grpc.Channel | None = None
        self._channel_lock = threads.Lock()

    def submit(self, batches: Sequence[Batch], ticket: int) -> list[Answer]:
        """Returns one answer for each batch, or raises CallError."""
        with self.lock:
            self.calling = True
            try:
                return self._call(batches, ticket)
            except CallError as error:
                # Its traceback holds gRPC's objects, which must be freed before the lock is.
                failure = error.with_traceback(None)
                failure.__context__ = None
            finally:
                self.close()
                self.calling = False
        raise failure

    def cancel(self) -> None:
        with self._channel_lock:
            self.ticket += 1
            self.close()

    def close(self) -> None:
        with self._channel_lock:
            channel, self.channel = self.channel, None
            if channel is not None:
                channel.close()

    def _call(self, batches: Sequence[Batch], ticket: int) -> list[Answer]:
        import grpc
        from google.protobuf.message import DecodeError

        from hushtally_proto.v1.collector_pb2 import SubmitResponse

        request, key = request_of(batches).SerializeToString(), self.endpoint.app_key
        with self._channel_lock:
            if ticket != self.ticket:
                raise CallError("CANCELLED")
            self.channel = self.open()
            call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self.channel.unary_unary(SUBMIT)
        try:
            metadata = (("authorization", f"Bearer {key}"),) if key else None
            verdicts = SubmitResponse.FromString(
                call(request, policy.CALL_TIMEOUT, metadata)
            ).verdicts
        except grpc.RpcError as error:
            trailers = cast("list[tuple[str, str]]", error.trailing_metadata() or [])
            hint = dict(trailers).get(RETRY_HINT, "")
            wait = int(hint[:18]) / 1000 if hint.isdecimal() else 0
            raise CallError(error.code().name, error.details() or "", wait) from None
        except ValueError:  # the channel was closed first
            raise CallError("CANCELLED") from None
        except DecodeError:
            raise CallError("UNKNOWN", "the answer is not a collector's") from None
        if len(verdicts) != len(batches):
            raise CallError("UNKNOWN", "the answer does not have one verdict for each batch")
        return [_answer(verdict) for verdict in verdicts]

    def open(self) -> "grpc.Channel":
        """The channel for one call. A subclass may override this and `close` to reuse one."""
        options = ("grpc.enable_retries", 0), ("grpc.service_config_disable_resolution", 1)
        return self.endpoint.open_channel(*options)


def _answer(verdict: "Verdict") -> Answer:
    from hushtally_proto.v1 import collector_pb2 as wire

    if verdict.outcome == wire.ACCEPTED:
        return Answer(Fate.ACCEPTED)
    final = verdict.outcome in (
        wire.WRONG_LENGTH,
        wire.IMPOSSIBLE_REPORT,
        wire.PERIOD_OUTSIDE_WINDOW,
        wire.TOO_LARGE,
        wire.RETIRED,
    )
    detail = "".join(filter(str.isprintable, verdict.detail[:300]))
    return Answer(Fate.REFUSED if final else Fate.NOT_YET, detail)
