"""Real Redis servers on loopback."""

import subprocess
from contextlib import ExitStack

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.rigs.network import eventually, free_port
from tests.rigs.programs import redis_server

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


class Redis:
    def __init__(self, folder, *options, durable=True, password=None, clustered=False):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, free_port(2)
        self.url = f"redis://127.0.0.1:{self.port}"
        self._command = [
            *(redis_server(), "--bind", "127.0.0.1", "--port", str(self.port), "--dir", folder),
            *("--save", "", "--logfile", "log", "--repl-diskless-sync-delay", "0"),
            *(DURABLE if durable else ()),
            *(("--requirepass", password) if password else ()),
            *(("--cluster-enabled", "yes", "--cluster-port", str(self.port + 1)) * clustered),
            *options,
        ]
        self.client = redis.Redis(
            "127.0.0.1", self.port, password=password, protocol=2, retry=Retry(NoBackoff(), 1)
        )

    def start(self):
        self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return not self.client.info("persistence")["loading"]
        except redis.RedisError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.connection_pool.disconnect()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Cluster:
    """Three primaries, each with `replicas` replicas."""

    def __init__(self, folder, replicas=0):
        quick = ("--cluster-node-timeout", "2000", "--cluster-replica-validity-factor", "0")
        self.nodes = [
            Redis(folder / str(number), *quick, clustered=True)
            for number in range(3 + 3 * replicas)
        ]
        self.url = self.nodes[0].url.replace("redis", "redis+cluster")

    def __enter__(self):
        with ExitStack() as stack:
            for number, node in enumerate(self.nodes):
                stack.enter_context(node)
                node.client.execute_command("CLUSTER SET-CONFIG-EPOCH", number + 1)
            for number, node in enumerate(self.nodes[:3]):
                slots = (16384 * number // 3, 16384 * (number + 1) // 3 - 1)
                node.client.execute_command("CLUSTER ADDSLOTSRANGE", *slots)
            first = self.nodes[0].port
            for node in self.nodes[1:]:
                node.client.execute_command("CLUSTER MEET", "127.0.0.1", first, first + 1)
            eventually(self._formed)
            for number, node in enumerate(self.nodes[3:]):
                primary = self.nodes[number % 3].client.execute_command("CLUSTER MYID")
                node.client.execute_command("CLUSTER REPLICATE", primary)
            for node in self.nodes[3:]:
                eventually(lambda n=node: n.client.info().get("master_link_status") == "up")
            eventually(self._formed)
            self._stack = stack.pop_all()
        return self

    def _formed(self):
        views = [node.client.execute_command("CLUSTER NODES") for node in self.nodes]
        states = [node.client.execute_command("CLUSTER INFO") for node in self.nodes]
        roles = [{at: "slave" in seen["flags"] for at, seen in view.items()} for view in views]
        return (
            all(state["cluster_state"] == "ok" for state in states)
            and all("handshake" not in seen["flags"] for view in views for seen in view.values())
            and all(len(role) == len(self.nodes) and role == roles[0] for role in roles)
        )

    def __exit__(self, *_):
        self._stack.close()
