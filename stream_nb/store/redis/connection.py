"""Connect to one Redis server, to a Sentinel group or to a Cluster."""

from collections.abc import Mapping
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import SentinelConnectionPool

from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.store.redis import tls
from stream_nb.store.redis.cluster import Nodes
from stream_nb.store.redis.faults import translated
from stream_nb.store.redis.sentinel import Sentinels
from stream_nb.store.redis.url import Location

OLDEST_REDIS = 7

# Callers decide what to repeat, and every reply has one shape.
OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "retry": Retry(NoBackoff(), 0),
    "socket_timeout": 10,
    "socket_connect_timeout": 5,
}


def connect(location: Location, key: str) -> Any:
    """Give a client of the server that holds a key. It follows a failover or a moved slot."""
    found = _discover(location)
    if isinstance(found, Nodes):
        return redis.Redis.from_pool(_following(key, found, found.options))
    return found


def masters(location: Location) -> list[Any]:
    """Give a client of each server that holds keys."""
    found = _discover(location)
    return found.masters() if isinstance(found, Nodes) else [found]


def _discover(location: Location) -> Any:
    """Give a client of the one master, or the `Nodes` of a Cluster."""
    options = OPTIONS | location.options | (tls.POLICY if location.options["ssl"] else {})
    tls.check_files(options)
    client = _client(location, options)
    try:
        with translated(location.address):
            info = client.info()
    except Unavailable:
        for host in location.hosts[:1]:
            tls.explain_silence(host, options, location.address)
        raise
    check_server(info, location.address)
    if not (info.get("cluster_enabled") and location.hosts):
        return client
    client.close()
    return Nodes(location, options)


def check_server(info: Mapping[str, Any], address: str) -> None:
    version = str(info.get("redis_version", OLDEST_REDIS))
    if int(version.partition(".")[0]) < OLDEST_REDIS:
        raise StreamNBError(
            f"Redis at {address} is version {version}; stream-nb needs {OLDEST_REDIS}.0 or later"
        )
    if "sentinel_masters" in info:
        raise StreamNBError(
            f"{address} is a Sentinel; write redis+sentinel://{address}/<the master's name>"
        )


def eviction_policy(client: Any) -> str:
    """Managed services may hide CONFIG, but INFO has the policy too."""
    return str(client.info("memory").get("maxmemory_policy", ""))


def _client(location: Location, options: dict[str, Any]) -> Any:
    if location.service:
        sentinels = Sentinels(location, options)
        return redis.Redis.from_pool(_following(location.service, sentinels, options))
    if location.hosts:
        return redis.Redis(*location.hosts[0], **options)
    return redis.Redis(**options)


def _following(name: str, directory: Sentinels | Nodes, options: dict[str, Any]) -> Any:
    """Give a pool that asks the directory for the master each time that it connects."""
    pool: Any = SentinelConnectionPool
    return pool(name, directory, **options)
