"""The wire format. Messages are in `hushtally_proto.v1.collector_pb2`.

This module holds the limits that collector.proto states. It imports nothing, so that the SDK
can use them without loading protobuf.
"""

__all__: list[str] = []

SERVICE = "hushtally.v1.Collector"
SUBMIT = f"/{SERVICE}/Submit"
RETRY_HINT = "grpc-retry-pushback-ms"

ID_BYTES = 16
FINGERPRINT_BYTES = 16
MAX_REQUEST_BYTES = 4 * 2**20
MAX_BATCHES = 1000
MAX_BATCH_BYTES = 2**20

# The window is part of the protocol, not a setting: stores forget a period's batch ids when it
# closes, so widening it later would let a forgotten batch count twice.
EARLY_SECONDS = 86_400
LATE_SECONDS = 7 * 86_400
