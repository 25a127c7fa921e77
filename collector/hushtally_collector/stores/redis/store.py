"""The Redis store: a script drops repeats and appends to a stream, and aggregators count it."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from hushtally.errors import InputError
from hushtally.layout import Layout
from hushtally_collector import counting
from hushtally_collector.stores import pages
from hushtally_collector.stores.interface import (
    END_OF_TIME,
    FORMAT,
    ID_MARGIN,
    Backlog,
    CheckedBatch,
    Store,
    StoreError,
    Tally,
    wrong_format,
)
from hushtally_collector.stores.redis import entries, keys, persistence
from hushtally_collector.stores.redis.aggregator import Aggregator
from hushtally_collector.stores.redis.keys import Shard
from hushtally_collector.stores.redis.nodes import Node, Nodes, script
from hushtally_proto import ID_BYTES

MAX_BACKLOG = 100_000  # entries in a shard; past it, devices are asked to come back later
REPLICA_WAIT_MS = 2000


class RedisStore(Store):
    def __init__(self, url: str, *, create: bool, wait_replicas: int = 0) -> None:
        self._nodes = Nodes(url)
        self.name, self._wait_replicas = self._nodes.name, wait_replicas
        try:
            with self._nodes.errors():
                self._shards = keys.shards(self._prepare(create))
        except BaseException:
            self.close()
            raise
        self._aggregators = {shard: Aggregator(shard) for shard in self._shards}

    def _prepare(self, create: bool) -> int:
        node = self._nodes.of(keys.META)
        if not self._nodes.clustered and persistence.info(node, "cluster").get("cluster_enabled"):
            raise InputError(f"{self.name} is a cluster. Begin the URL with redis+cluster://.")
        version = str(persistence.info(node, "server").get("redis_version", "7"))
        if int(version.partition(".")[0]) < 7:
            raise StoreError(f"{self.name} is Redis {version}. Use Redis 7.0 or later, or Valkey.")
        if create and not node.exists(keys.META):
            self._stamp(node.pipeline(), keys.CLUSTER_SHARDS if self._nodes.clustered else 1)
        found, shards = node.hmget(keys.META, "format", "shards")
        if found is None:
            raise InputError(
                f"There is no store in {self.name}. Give the --store that `hushtally serve` used."
            )
        if found != b"%d" % FORMAT:
            raise wrong_format(self.name, found.decode(errors="replace"))
        return int(shards)

    def _stamp(self, transaction: Node, shards: int) -> None:
        """Commit a change of definitions. It also restamps a Redis that came back empty."""
        transaction.hsetnx(keys.META, "format", FORMAT).hsetnx(keys.META, "shards", shards)
        transaction.hset(keys.META, "revision", os.urandom(8)).execute()

    def _node(self, shard: Shard) -> Node:
        return self._nodes.of(shard.stream)

    def _primaries(self) -> dict[Node, Shard]:
        """Each node that holds a shard, with the first that it holds."""
        return {self._node(shard): shard for shard in reversed(self._shards)}

    def revision(self) -> bytes:
        with self._nodes.errors():
            return self._nodes.of(keys.META).hget(keys.META, "revision") or b""

    def documents(self) -> dict[bytes, tuple[str, bool]]:
        with self._nodes.errors():
            read = self._nodes.of(keys.META).pipeline(transaction=False)
            documents, retired = read.hgetall(keys.DEFINITIONS).smembers(keys.RETIRED).execute()
        return {
            fingerprint: (document.decode(errors="replace"), fingerprint in retired)
            for fingerprint, document in documents.items()
        }

    def put_document(self, fingerprint: bytes, document: str) -> None:
        self._revise("HSET", keys.DEFINITIONS, fingerprint, document)

    def set_retired(self, fingerprint: bytes, retired: bool) -> None:
        self._revise("SADD" if retired else "SREM", keys.RETIRED, fingerprint)

    def _revise(self, *command: str | bytes) -> None:
        with self._nodes.errors():
            transaction = self._nodes.of(keys.META).pipeline()
            self._stamp(transaction.execute_command(*command), len(self._shards))

    def append(self, batches: Sequence[CheckedBatch]) -> None:
        grouped: defaultdict[tuple[Shard, int], list[CheckedBatch]] = defaultdict(list)
        for batch in batches:
            grouped[keys.shard_of(batch.id, self._shards), batch.closes].append(batch)
        self._append({place: list(entries.runs(group)) for place, group in grouped.items()})

    def remember(self, closes: int, ids: Sequence[bytes]) -> None:
        grouped: defaultdict[Shard, list[bytes]] = defaultdict(list)
        for batch in ids:
            grouped[keys.shard_of(batch, self._shards)].append(batch)
        self._append({(shard, closes): [b"", b"".join(own)] for shard, own in grouped.items()})

    def _append(self, runs: Mapping[tuple[Shard, int], list[bytes]]) -> None:
        """One round trip, and so one fsync, for each node."""
        pipelines: dict[Node, Node] = {}
        with self._nodes.errors():
            for (shard, closes), args in runs.items():
                node = self._node(shard)
                if node not in pipelines:
                    pipelines[node] = node.pipeline(transaction=False)
                # By our clock, which also decides what is accepted. Redis's may differ.
                life = max(1, closes + ID_MARGIN - int(time.time()))
                head = (shard.stream, shard.ids(closes), os.urandom(16), life, MAX_BACKLOG)
                pipelines[node].eval(script("append"), 2, *head, *args)
            for pipeline in pipelines.values():
                if self._wait_replicas:
                    pipeline.wait(self._wait_replicas, REPLICA_WAIT_MS)
                replies = pipeline.execute()
                if b"backlog" in replies:
                    raise StoreError(f"The store {self.name} has a full backlog. Add aggregators.")
                if self._wait_replicas and replies[-1] < self._wait_replicas:
                    raise StoreError(
                        f"Only {replies[-1]} of {self._wait_replicas} replicas of {self.name}"
                        " confirmed a write. Check the replicas."
                    )

    def aggregate(self) -> int:
        """A node that is down does not hold up the shards on the others."""
        counted, failure = 0, None
        for shard, aggregator in self._aggregators.items():
            try:
                with self._nodes.errors():
                    counted += aggregator.step(self._node(shard))
            except StoreError as error:
                failure = error
        if failure and not counted:
            raise failure
        return counted

    def settle(self) -> None:
        with self._nodes.errors():
            for shard in self._shards:
                Aggregator(shard).settle(self._node(shard))

    def backlog(self) -> Backlog:
        waiting = set_aside = 0
        with self._nodes.errors():
            for shard in self._shards:
                waiting += self._node(shard).xlen(shard.stream)
                set_aside += int(self._node(shard).hget(shard.state, "set_aside") or 0)
        return Backlog(waiting, set_aside)

    def _names(self, fingerprint: bytes, since: int, before: int) -> Iterator[tuple[Shard, str]]:
        low, high = (
            keys.tally_prefix(fingerprint, min(max(moment, 0), END_OF_TIME))
            for moment in (since, before)
        )
        for shard in self._shards:
            for name in self._node(shard).zrangebylex(shard.index, f"[{low}", f"({high}"):
                yield shard, name.decode()

    def _origin(self, shard: Shard) -> str:
        """Kept in the shard, so that a shard that loses its data counts under a new name."""
        node = self._node(shard)
        if not node.hexists(shard.state, "origin"):
            name = "return redis.call('HSETNX', KEYS[1], 'origin', ARGV[1])"
            node.eval(f"#!lua flags=allow-oom\n{name}", 1, shard.state, os.urandom(8).hex())
        return str(node.hget(shard.state, "origin").decode())

    def tallies(
        self,
        fingerprint: bytes,
        layout: Layout,
        since: int = 0,
        before: int = END_OF_TIME,
        *,
        named: bool = False,
    ) -> Iterator[Tally]:
        with self._nodes.errors():
            own = {shard: self._origin(shard) if named else "" for shard in self._shards}
            for shard, name in self._names(fingerprint, since, before):
                fields = self._node(shard).hgetall(shard.tally(name))
                found = [(int(page), cells) for page, cells in fields.items() if page.isdigit()]
                series, origin = keys.parse_tally_name(name)
                yield Tally(series, origin or own[shard], pages.join(layout, found))

    def report_count(self, fingerprint: bytes) -> int:
        with self._nodes.errors():
            return sum(
                int(self._node(shard).hget(shard.tally(name), "reports") or 0)
                for shard, name in self._names(fingerprint, 0, END_OF_TIME)
            )

    def merge(self, tally: Tally) -> int:
        with self._nodes.errors():
            origin = tally.origin.encode()
            own = [s for s in self._shards if self._node(s).hget(s.state, "origin") == origin]
            shard = own[0] if own else keys.shard_of(origin, self._shards)
            name = keys.tally_name(tally.series, "" if own else tally.origin)
            cells = [part for page in pages.split(tally.counts).items() for part in page]
            head = (shard.index, shard.tally(name), name, counting.total(tally.counts))
            return int(self._node(shard).eval(script("merge"), 2, *head, *cells))

    def ids(self) -> Iterator[tuple[int, list[bytes]]]:
        with self._nodes.errors():
            for shard in self._shards:
                node = self._node(shard)
                for key in set(node.scan_iter(shard.ids("*"), count=1000)):
                    closes, cursor = int(key.rpartition(b":")[2]), None
                    while cursor != 0:
                        cursor, fields = node.hscan(key, cursor or 0, count=100)
                        packed = b"".join(ids for name, ids in fields.items() if name.isdigit())
                        starts = range(0, len(packed), ID_BYTES)
                        yield closes, [packed[at : at + ID_BYTES] for at in starts]

    def delete_tallies(self, fingerprint: bytes, before: int) -> None:
        with self._nodes.errors():
            for shard, name in self._names(fingerprint, 0, before):
                # A script, because a full Redis refuses MULTI's queue and must still be emptied.
                delete = "redis.call('UNLINK', KEYS[1]) redis.call('ZREM', KEYS[2], ARGV[1])"
                self._node(shard).eval(delete, 2, shard.tally(name), shard.index, name)

    def tidy(self, now: float) -> None:
        """Ids expire by themselves."""
        with self._nodes.errors():
            for shard, aggregator in self._aggregators.items():
                aggregator.forget_dead_consumers(self._node(shard))
            for node, shard in self._primaries().items():
                persistence.rewrite_if_due(node, shard.key("rewritten"))

    def weaknesses(self) -> list[str]:
        with self._nodes.errors():
            found = [persistence.weaknesses(n, self._wait_replicas) for n in self._primaries()]
        return list(dict.fromkeys(weakness for each in found for weakness in each))

    def close(self) -> None:
        self._nodes.close()
