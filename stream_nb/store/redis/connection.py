"""Connect to one Redis server, to a Sentinel group or to a Cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from stream_nb.errors import StreamNBError, Unavailable

# Callers decide what to repeat, and every reply has one shape.
OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "retry": Retry(NoBackoff(), 0),
    "socket_timeout": 10,
    "socket_connect_timeout": 5,
}


def address_of(url: str) -> str:
    """Give the hosts of a URL, without its credentials."""
    return url.partition("://")[2].rpartition("@")[2].partition("?")[0].partition("/")[0]


def connect(url: str) -> Any:
    return redis.Redis.from_url(url, **OPTIONS)


def eviction_policy(client: Any, key: str) -> str:
    return str(client.info("memory").get("maxmemory_policy", ""))


@contextmanager
def translated(address: str) -> Iterator[None]:
    """Raise the client's errors as ours, telling those worth another try from the others."""
    try:
        yield
    except (redis.AuthenticationError, redis.exceptions.NoPermissionError) as error:
        raise StreamNBError(f"Redis at {address} refused these credentials: {error}") from None
    except redis.OutOfMemoryError:
        raise Unavailable(
            f"Redis at {address} is full; raise its maxmemory or run `stream-nb prune`"
        ) from None
    except (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError) as error:
        raise Unavailable(f"cannot use Redis at {address}: {error}") from None
    except redis.ResponseError as error:
        raise StreamNBError(f"Redis at {address} answered: {error}") from None
