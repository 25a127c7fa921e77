"""The wire format. Messages are in `hushtally_proto.v1.collector_pb2`.

This module imports nothing, so that the SDK can use these names without loading protobuf.
"""

__all__: list[str] = []

SERVICE = "hushtally.v1.Collector"
SUBMIT = f"/{SERVICE}/Submit"
RETRY_HINT = "grpc-retry-pushback-ms"
