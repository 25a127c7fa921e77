"""Sends devices' calls to a loopback collector for a set time, from one process."""

import asyncio
import os
import time
from collections import Counter

import grpc

from hushtally_proto import SUBMIT
from hushtally_proto.v1 import collector_pb2 as wire
from tests.rigs.collectors import batch_of


async def _offer(address, metric, reports, seconds, rate, callers):
    statuses, end = Counter(), time.monotonic() + seconds
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_retries", 0)]
    channels = [grpc.aio.insecure_channel(address, options) for _ in range(64)]
    methods = [channel.unary_unary(SUBMIT) for channel in channels]

    template = wire.SubmitRequest(batches=[batch_of(metric, reports, id=b"?" * 16)])
    around_id = template.SerializeToString().split(b"?" * 16, 1)

    async def call(number):
        request = os.urandom(16).join(around_id)
        try:
            await methods[number % len(methods)](request, timeout=5)
            statuses["OK"] += 1
        except grpc.RpcError as error:
            statuses[error.code().name] += 1

    async def caller(number):
        while time.monotonic() < end:
            await call(number)

    async with asyncio.TaskGroup() as group:
        for number in range(callers):
            group.create_task(caller(number))
        begun = 0
        while rate and (now := time.monotonic()) < end:
            for _ in range(min(int(rate * (seconds - (end - now))) - begun, 200)):
                group.create_task(call(begun := begun + 1))
            await asyncio.sleep(0.005)
    for channel in channels:
        await channel.close()
    return statuses


def offer(address, metric, reports, seconds, *, rate=0, callers=0):
    """Send `rate` calls a second (open loop), or call from `callers` tasks (closed loop).

    Returns the number of calls that ended with each gRPC status.
    """
    return asyncio.run(_offer(address, metric, reports, seconds, rate, callers))
