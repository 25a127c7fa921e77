"""Servers to measure the collector against. Each prints its address, then serves until killed.

python -m benchmarks.baselines empty             # answers at once
python -m benchmarks.baselines placed            # the same, with the collector's thread placement
python -m benchmarks.baselines xadd REDIS_URL    # one XADD for each call
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import redis

from hushtally_collector.affinity import ADJUST_EVERY, Affinity
from hushtally_proto import SERVICE

THREADS = 4  # with which both did better than with 16 or 64


def main(kind, url=None):
    client = url and redis.Redis.from_url(url)

    def empty(request, context):
        return b""

    def xadd(request, context):
        client.xadd("plain", {"report": request})
        return b""

    method = grpc.unary_unary_rpc_method_handler(xadd if kind == "xadd" else empty)
    handler = grpc.method_handlers_generic_handler(SERVICE, {"Submit": method})
    server = grpc.server(ThreadPoolExecutor(THREADS), [handler])
    print(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", flush=True)
    server.start()
    affinity = Affinity()
    while server.wait_for_termination(ADJUST_EVERY):
        if kind == "placed":
            affinity.adjust()


if __name__ == "__main__":
    main(*sys.argv[1:])
