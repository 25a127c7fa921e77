"""Runs append.lua on a node's shards, and reads back the ids that it remembers."""

import itertools
import os
from collections.abc import Iterator, Mapping

from hushtally_core.protocol import ID_BYTES
from hushtally_store.interface import ID_MARGIN, StoreError
from hushtally_store.redis.connections import Node, Nodes, script
from hushtally_store.redis.keys import Shard

MAX_BACKLOG = 100_000  # entries in a shard; past it, devices are asked to come back later
REPLICA_WAIT_MS = 2000

_BUCKETS_AT_A_TIME = 100

Place = tuple[Shard, int]  # where a batch id is kept: its shard, and when its period closes


def on_node(
    nodes: Nodes, node: Node, runs: Mapping[Place, list[bytes]], replicas: int, now: float
) -> dict[Place, StoreError]:
    """Make one round trip, and so one fsync. Returns the places that failed."""
    pipeline = node.pipeline(transaction=False)
    for (shard, closes), args in runs.items():
        # The ids expire by the collector's clock, which decides what is accepted, not by Redis's.
        time_to_live = max(1, closes + ID_MARGIN - int(now))
        head = (shard.stream, shard.ids(closes), os.urandom(16), time_to_live, MAX_BACKLOG)
        pipeline.eval(script("append"), 2, *head, *args)
    if replicas:
        pipeline.wait(replicas, REPLICA_WAIT_MS)
    with nodes.errors():
        replies = pipeline.execute(raise_on_error=False)
    failed, full = {}, f"The store {nodes.name} has a full backlog. Add aggregators."
    for place, reply in zip(runs, replies, strict=False):
        if isinstance(reply, Exception):
            failed[place] = nodes.failure(reply)
        elif reply != b"ok":
            failed[place] = StoreError(full)
    if replicas and isinstance(replies[-1], Exception):
        raise nodes.failure(replies[-1])
    if replicas and replies[-1] < replicas:
        raise StoreError(
            f"Only {replies[-1]} of {replicas} replicas of {nodes.name} confirmed a write."
            " Check the replicas."
        )
    return failed


def remembered(node: Node, key: bytes) -> Iterator[list[bytes]]:
    """The ids in `key`. Splits move ids only to higher buckets, so reading upward misses none."""
    for first in itertools.count(0, _BUCKETS_AT_A_TIME):
        buckets = node.hmget(key, list(range(first, first + _BUCKETS_AT_A_TIME)))
        packed = b"".join(filter(None, buckets))
        yield [packed[at : at + ID_BYTES] for at in range(0, len(packed), ID_BYTES)]
        if buckets[-1] is None:
            return
