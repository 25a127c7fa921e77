"""gRPC's health and reflection services. They need no app key, so their open calls are limited."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from hushtally_collector.request_timeout import RequestTimeouts
from hushtally_proto import SERVICE

HEALTH = "grpc.health.v1.Health"
MAX_OPEN_CALLS = 8  # of each service

_Methods = dict[str, "grpc.RpcMethodHandler[Any, Any]"]


def handlers(
    timeouts: RequestTimeouts, healthy: Callable[[], bool]
) -> list[grpc.GenericRpcHandler]:
    """Health has no Watch method, because gRPC's own remembers every name that it is asked for."""
    described = reflection.ReflectionServicer((SERVICE, HEALTH, reflection.SERVICE_NAME))
    checks, reflections = (threading.Semaphore(MAX_OPEN_CALLS) for _ in range(2))

    def check(requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        if not checks.acquire(blocking=False):
            context.set_code(grpc.StatusCode.RESOURCE_EXHAUSTED)
            return b""
        try:
            request = timeouts.first(requests, context)
            name = health_pb2.HealthCheckRequest.FromString(request).service
        except DecodeError:
            name = None
        finally:
            checks.release()
        if name not in ("", SERVICE):
            context.set_code(grpc.StatusCode.NOT_FOUND)
        status = "SERVING" if healthy() else "NOT_SERVING"
        return bytes(health_pb2.HealthCheckResponse(status=status).SerializeToString())

    def reflect(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        if not reflections.acquire(blocking=False):
            context.set_code(grpc.StatusCode.RESOURCE_EXHAUSTED)
            return
        try:
            with timeouts.watching(context):
                parsed = map(reflection_pb2.ServerReflectionRequest.FromString, requests)
                for response in described.ServerReflectionInfo(parsed, context):
                    yield response.SerializeToString()
        except DecodeError:
            context.set_code(grpc.StatusCode.INVALID_ARGUMENT)
        finally:
            reflections.release()

    health: _Methods = {"Check": grpc.stream_unary_rpc_method_handler(check)}
    describe: _Methods = {"ServerReflectionInfo": grpc.stream_stream_rpc_method_handler(reflect)}
    return [
        grpc.method_handlers_generic_handler(HEALTH, health),
        grpc.method_handlers_generic_handler(reflection.SERVICE_NAME, describe),
    ]
