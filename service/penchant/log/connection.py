"""A Redis client that follows the primary: one server, Sentinel or Cluster, with or without TLS."""

import contextlib
import re
import threading
from collections.abc import Iterator
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.exceptions import OutOfMemoryError, ReadOnlyError, RedisClusterException, RedisError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError

from penchant.errors import LogUnavailable
from penchant.log.address import Address
from penchant.log.interface import LogFull

_FAILURES = (RedisError, RedisClusterException, OSError)
_OPTIONS: dict[str, Any] = {
    "protocol": 2,  # Every server speaks it, so one that is too old can be told so.
    "retry": Retry(NoBackoff(), 0),  # A retry could double an entry, so the caller decides.
    "socket_timeout": 5,
    "socket_connect_timeout": 2,
    "max_connections": 10_000,
}
_SENTINEL_TIMEOUTS = {"socket_timeout": 1, "socket_connect_timeout": 1}


class Connection:
    """Nothing is reached until it is used."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.clustered = address.topology == "cluster"
        self._client: Any = None
        self._connecting, self._reconnecting = threading.Lock(), threading.Lock()

    @contextlib.contextmanager
    def client(self) -> Iterator[Any]:
        """Whatever fails within becomes `LogUnavailable`, with no password in its message."""
        try:
            with self._connecting:
                if self._client is None:
                    self._client = _connect(self.address)
            yield self._client
        except OutOfMemoryError:
            raise LogFull("Redis is full: it has reached its maxmemory") from None
        except _FAILURES as error:
            if self._client is not None:
                self._recover(error)
            raise LogUnavailable(f"cannot use Redis: {self._reason(error)}") from None

    def primary(self, key: str) -> Any:
        """The client of the one server that holds `key`. Only for use within `client()`."""
        if self.clustered:
            return self._client.get_redis_connection(self._client.get_node_from_key(key))
        return self._client

    def _recover(self, error: Exception) -> None:
        if not self.clustered:
            if isinstance(error, ReadOnlyError):  # The host name may lead to the new primary now.
                hang_up(self._client)
        elif isinstance(error, RedisClusterException | redis.ConnectionError | redis.TimeoutError):
            self._find_cluster()

    def _find_cluster(self) -> None:
        """Ask the known nodes who leads now, or the URL's hosts if all of those have moved."""
        if self._reconnecting.acquire(blocking=False):
            try:
                self._client.nodes_manager.initialize()
            except _FAILURES:
                with contextlib.suppress(*_FAILURES):
                    self._client = _connect(self.address)
            finally:
                self._reconnecting.release()

    def _reason(self, error: Exception) -> str:
        if isinstance(error, MasterNotFoundError):  # Its text lists each client's settings.
            causes = re.findall(r"\)>\)> - .*?: (.*?)(?=, <redis|$)", str(error))
            cause = f": {' '.join(sorted(set(causes)))}" if causes else ""
            return f"no Sentinel names a working primary for {self.address.name!r}{cause}"[:300]
        # A server that does not know a command, AUTH included, repeats its arguments.
        return str(error).partition(", with args beginning")[0][:300]


def hang_up(server: Any) -> None:
    """The next command looks the primary up again, at Sentinel or in DNS."""
    server.connection_pool.disconnect(inuse_connections=False)


def _connect(address: Address) -> Any:
    options = _OPTIONS | address.tls | address.login
    if address.topology == "unix":
        return redis.Redis(unix_socket_path=address.name, db=address.db, **options)
    if address.topology == "cluster":
        nodes = [ClusterNode(*host) for host in address.hosts]  # type: ignore[no-untyped-call]
        return redis.RedisCluster(startup_nodes=nodes, require_full_coverage=False, **options)
    if address.topology == "sentinel":
        own = options | address.sentinel_login | _SENTINEL_TIMEOUTS
        sentinels = redis.Sentinel(address.hosts, sentinel_kwargs=own)
        return sentinels.master_for(address.name, db=address.db, **options)
    return redis.Redis(*address.hosts[0], db=address.db, **options)
