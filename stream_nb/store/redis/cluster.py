"""Follow one slot around a Cluster.

A model lives in one slot, so a plain client of that slot's master will do. redis-py's own Cluster
client crashes when it is sent to a node that holds no slot yet, as happens when a Cluster grows.
"""

import ssl
from contextlib import suppress
from typing import Any

import redis
from redis.crc import key_slot
from redis.sentinel import SentinelConnectionPool, SentinelManagedSSLConnection

from stream_nb.errors import Unavailable
from stream_nb.store.redis.faults import translated
from stream_nb.store.redis.url import Location


class NodeConnection(SentinelManagedSSLConnection):
    """Takes a certificate for the URL's host from a node that is announced under another name.

    A managed Cluster, such as Azure's, announces addresses and has one certificate for them all.
    """

    def __init__(self, *, url_host: str, **options: Any) -> None:
        self._url_host = url_host
        super().__init__(**options)  # type: ignore[no-untyped-call]

    def _connect(self) -> Any:
        connection: Any = super()
        try:
            return connection._connect()
        except ssl.SSLCertVerificationError:
            plain = redis.Connection._connect(self)  # type: ignore[no-untyped-call]
        announced, self.host = self.host, self._url_host
        try:
            with plain:  # Wrapping takes the socket over, so this closes it only on a failure.
                return connection._wrap_socket_with_ssl(plain)
        finally:
            self.host = announced


class _Node:
    """A directory, like `Nodes`, that always gives the same node."""

    def __init__(self, host: tuple[str, int]) -> None:
        self._host = host

    def discover_master(self, _key: str) -> tuple[str, int]:
        return self._host


class Nodes:
    """Tells a connection pool which master holds a key, as Sentinels do for a service."""

    def __init__(self, location: Location, options: dict[str, Any]) -> None:
        self._location, self._hosts = location, location.hosts
        self.options = dict(options)  # for a pool of connections to any node
        if options["ssl"]:
            self.options |= {"connection_class": NodeConnection, "url_host": location.hosts[0][0]}

    def discover_master(self, key: str) -> tuple[str, int]:
        slot, address = key_slot(key.encode()), self._location.address
        for host in self._hosts:
            with suppress(Unavailable), translated(address):
                ranges = self._ranges(host)
                known = [node for _, nodes in ranges for node in nodes]
                for slots, (master, *_) in ranges:
                    if slot in slots:
                        self._hosts = list(dict.fromkeys([host, *known, *self._location.hosts]))
                        return master
        raise Unavailable(f"no node of the Redis Cluster at {address} serves the model")

    def masters(self) -> list[Any]:
        """Give a client of each master."""
        hosts = {nodes[0] for _, nodes in self._ranges(self._hosts[0])}
        return list(map(self._client, hosts))

    def _client(self, host: tuple[str, int]) -> Any:
        pool: Any = SentinelConnectionPool
        return redis.Redis.from_pool(pool("", _Node(host), **self.options))

    def _ranges(self, host: tuple[str, int]) -> list[tuple[range, list[tuple[str, int]]]]:
        """List each range of slots with its nodes, the master first."""

        def address(node: Any) -> tuple[str, int]:
            return node[0].decode() if node[0] else host[0], node[1]

        with self._client(host) as node:
            return [
                (range(first, last + 1), list(map(address, nodes)))
                for first, last, *nodes in node.execute_command("CLUSTER", "SLOTS")
            ]
