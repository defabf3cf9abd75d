"""Follow one slot around a Cluster.

A model lives in one slot, so a plain client of that slot's master will do. redis-py's own Cluster
client crashes when it is sent to a node that holds no slot yet, as happens when a Cluster grows.
"""

from contextlib import suppress
from typing import Any

import redis
from redis.crc import key_slot
from redis.exceptions import ClusterDownError, MovedError

from stream_nb.errors import Unavailable
from stream_nb.store.redis.faults import translated
from stream_nb.store.redis.url import Location


class Nodes:
    """Tells a connection pool which master holds a key, as Sentinels do for a service."""

    def __init__(self, location: Location, options: dict[str, Any]) -> None:
        self._location, self._options = location, options
        self._hosts = location.hosts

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

    def _ranges(self, host: tuple[str, int]) -> list[tuple[range, list[tuple[str, int]]]]:
        """List each range of slots with its nodes, the master first."""
        node: Any = redis.Redis(*host, **self._options)
        with node:
            return [
                (
                    range(first, last + 1),
                    [(n[0].decode() if n[0] else host[0], n[1]) for n in nodes],
                )
                for first, last, *nodes in node.execute_command("CLUSTER", "SLOTS")
            ]


class SlotClient(redis.Redis):
    """Connects anew, and so finds the master again, when a node no longer serves the slot."""

    def execute_command(self, *arguments: Any, **options: Any) -> Any:
        execute: Any = super().execute_command
        try:
            return execute(*arguments, **options)
        except (MovedError, ClusterDownError):  # The node refused the command, so it may go again.
            self.connection_pool.disconnect(inuse_connections=False)
        return execute(*arguments, **options)
