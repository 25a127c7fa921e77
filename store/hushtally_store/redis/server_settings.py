"""Checks Redis's durability settings, rewrites its append-only file, and reads its usage."""

from contextlib import suppress

from redis import ResponseError

from hushtally_store.redis.connections import Node, even_if_full

# Counted reports stay in the append-only file until a rewrite, so one is requested this often.
REWRITE_SECONDS = 3600

_NEEDED = {
    "appendonly": ("yes", "a restart loses acknowledged reports"),
    "appendfsync": ("always", "a crash or power cut can lose the last acknowledged reports"),
    "maxmemory-policy": ("noeviction", "Redis may delete reports, tallies or ids when it is full"),
    "no-appendfsync-on-rewrite": ("no", "a power cut during a rewrite can lose reports"),
}


def warnings(node: Node, wait_replicas: int) -> list[str]:
    try:
        config = node.config_get(*_NEEDED)
    except ResponseError:
        config = {}
    found = [
        f"Redis has {name} {config[name]}, so {risk}. Set {name} {wanted}."
        for name, (wanted, risk) in _NEEDED.items()
        if config.get(name, wanted) != wanted
    ]
    if not config:
        wanted = ", ".join(f"{name} {value}" for name, (value, _) in _NEEDED.items())
        found.append(
            "Redis does not allow CONFIG, so its settings could not be checked."
            f" Acknowledged reports are safe only with {wanted}."
        )
    replicas = info(node, "replication").get("connected_slaves")
    if replicas and not wait_replicas:
        found.append(
            "Redis has replicas, and a failover can lose acknowledged reports."
            " Add --wait-replicas 1."
        )
    if isinstance(replicas, int) and replicas < wait_replicas:
        found.append(
            f"Redis has {replicas} replicas, so no call will succeed until it has {wait_replicas}."
            " Add replicas, or lower --wait-replicas."
        )
    return found


def info(node: Node, section: str) -> dict[str, object]:
    """One section of INFO, or nothing if the server does not allow that command."""
    with suppress(ResponseError):
        return dict(node.info(section))
    return {}


def rewrite_if_due(node: Node, marker: str) -> None:
    """Request a rewrite, unless the key `marker` shows that a collector has done so lately."""
    state = info(node, "persistence")
    if not state.get("aof_enabled") or state.get("aof_current_size") == state.get("aof_base_size"):
        return
    if even_if_full(node, marker, "SET", 1, "NX", "EX", REWRITE_SECONDS):
        with suppress(ResponseError):  # a rewrite is running, or a managed Redis forbids this
            node.bgrewriteaof()


def usage(node: Node) -> tuple[float, int]:
    """CPU seconds, including the children that rewrite its files, and resident bytes."""
    cpu = info(node, "cpu")
    parts = (f"used_cpu_{mode}{whose}" for mode in ("sys", "user") for whose in ("", "_children"))
    size = info(node, "memory").get("used_memory_rss", 0)
    return sum(float(str(cpu.get(part, 0))) for part in parts), int(str(size))
