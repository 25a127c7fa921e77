"""Connections to one Redis, or to each primary of a cluster, and what their errors mean."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qs, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import RedisCluster
from redis.exceptions import RedisClusterException, RedisError
from redis.retry import Retry

from hushtally_core.errors import InputError
from hushtally_core.secrets import read_secret
from hushtally_store.interface import DamagedTallyError, StoreError

CONNECT_TIMEOUT = 2.0
REPLY_TIMEOUT = 5.0
REMAP_EVERY = 1.0

_URL_OPTIONS = (
    *("db", "password", "username"),
    *("ssl_ca_certs", "ssl_cert_reqs", "ssl_certfile", "ssl_check_hostname", "ssl_keyfile"),
)

# A redis-py client. Its own annotations say that any reply may be awaitable, so they are no use.
Node = Any


@cache
def script(name: str) -> str:
    """A script's text. Sending it with each EVAL costs microseconds, and rules out NOSCRIPT."""
    return (files("hushtally_store.redis") / f"{name}.lua").read_text("utf-8")


class Nodes:
    def __init__(self, url: str) -> None:
        self.name = _public_name(url)
        self.clustered = "+cluster" in url.partition("://")[0]
        self._url = url.replace("+cluster", "", 1) if self.clustered else url
        self._options: dict[str, Any] = {
            "socket_connect_timeout": CONNECT_TIMEOUT,
            "socket_timeout": REPLY_TIMEOUT,
            "socket_keepalive": True,
            "protocol": 2,
            # Devices and background tasks retry. Hidden retries would only hold calls open.
            "retry": Retry(NoBackoff(), 0),
        }
        if password := read_secret("HUSHTALLY_REDIS_PASSWORD"):
            self._options["password"] = password
        self._lock = threading.Lock()
        self._client: Node = None
        self._stale, self._mapped_at = False, 0.0

    def of(self, key: str) -> Node:
        """The primary that owns `key`. Call this inside `with nodes.errors()`."""
        with self._lock:
            if self._client is None:
                kind: Any = RedisCluster if self.clustered else redis.Redis
                self._client = kind.from_url(self._url, **self._options)
            client = self._client
            if not self.clustered:
                return client
            if self._stale and time.monotonic() > self._mapped_at + REMAP_EVERY:
                self._stale = False
                try:  # this asks any known node, since the one in the URL may have failed
                    with suppress(RedisError, RedisClusterException):
                        client.nodes_manager.initialize()
                finally:
                    self._mapped_at = time.monotonic()
            return client.get_redis_connection(client.get_node_from_key(key))

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turns any failure into StoreError."""
        try:
            yield
        except (RedisError, RedisClusterException, OSError) as error:
            raise self.failure(error) from None

    def failure(self, error: Exception) -> StoreError:
        """The StoreError for `error`. The next call looks up the primary, which may have moved."""
        self._stale = True
        client = self._client
        if client and not self.clustered and isinstance(error, redis.ReadOnlyError):
            client.connection_pool.disconnect(inuse_connections=False)
        kind = DamagedTallyError if "damaged tally" in str(error) else StoreError
        return kind(f"The store {self.name} {_explain(error, self._url)}")

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client is not None:
            client.close()


def even_if_full(node: Node, key: str, command: str, *arguments: str | int) -> Any:
    """Run a command on `key` through a script, so that it works when Redis is out of memory."""
    run = "#!lua flags=allow-oom\nreturn redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))"
    return node.eval(run, 1, key, command, *arguments)


def _public_name(url: str) -> str:
    """The URL without its user, password and options. No error here quotes the URL."""
    try:
        parts = urlsplit(url)
        valid = bool(parts.hostname) and parts.port != 0 and re.fullmatch(r"/?\d*", parts.path)
    except ValueError:
        valid = False
    if not valid or "@" in parts.query + parts.fragment:
        raise InputError(
            "The store's URL is malformed. Write redis://HOST:PORT/DB. Put a password in"
            " HUSHTALLY_REDIS_PASSWORD, or percent-encode it in the URL."
        )
    if parse_qs(parts.query).keys() - set(_URL_OPTIONS) or (
        "ssl_" in parts.query and not parts.scheme.startswith("rediss")
    ):
        raise InputError(
            f"The store's URL may have only these options: {', '.join(_URL_OPTIONS)}."
            " The ssl_ options need rediss://."
        )
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _explain(error: Exception, url: str) -> str:
    cause = error.__cause__ or error
    # A failed pipeline quotes its command, which holds reports.
    text = str(cause).rpartition("caused error: ")[2][:200].rstrip(". ")
    if isinstance(cause, redis.AuthenticationError) or "AUTH" in text:
        return "says that the password is missing or wrong. Check HUSHTALLY_REDIS_PASSWORD."
    if isinstance(cause, redis.exceptions.OutOfMemoryError):
        return "is out of memory. Raise its maxmemory."
    if "cluster mode is not enabled" in text.lower():
        return "is not a cluster. Remove +cluster from the URL."
    if isinstance(cause, redis.ResponseError):
        return f"answered with an error ({type(cause).__name__}: {text}). Check Redis's log."
    tls = "rediss:// needs a Redis with TLS" if url.startswith("rediss") else "TLS needs rediss://"
    return f"cannot be reached ({text}). Check that Redis is running, and the URL ({tls})."
