"""Redis servers for the store's tests. `TEST_REDIS_SERVER` may name another program."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import redis

from deploy.local import RedisServer
from deploy.local.ports import HOST, free_port
from tests.servers import running
from tests.store.helpers import eventually

PROGRAM = os.environ.get("TEST_REDIS_SERVER", "redis-server")
SLOTS = 16384
DECODING = {"protocol": 2, "decode_responses": True, "encoding_errors": "surrogateescape"}


def admin(server: RedisServer, **options: object) -> redis.Redis:
    """A client that does what a person would do in redis-cli."""
    return redis.Redis(HOST, server.port, **DECODING | options)


def dump(client: redis.Redis) -> dict[str, object]:
    """Every key's content, to show that nothing was written."""
    read = {
        "hash": client.hgetall,
        "set": client.smembers,
        "string": client.get,
        "zset": lambda key: client.zrange(key, 0, -1, withscores=True),
        "stream": client.xlen,
    }
    return {key: read[client.type(key)](key) for key in client.scan_iter(count=1000)}


@contextmanager
def cluster(
    directory: Path, size: int = 2, *more: object, is_spread: bool = False
) -> Iterator[list[RedisServer]]:
    """Nodes of one Cluster. The last holds every slot, so a client of the first is redirected.

    If it `is_spread`, each holds an equal range instead. `more` are options for the servers.
    """
    with ExitStack() as stack:
        nodes, buses = [], [free_port() for _ in range(size)]
        for bus in buses:
            options = ("--cluster-enabled", "yes", "--cluster-port", bus)
            options += ("--cluster-announce-ip", HOST, "--repl-ping-replica-period", 1, *more)
            node = RedisServer(directory / str(bus), None, options, PROGRAM)
            nodes.append(stack.enter_context(running(node)))
        last = admin(nodes[-1])
        holders = nodes if is_spread else nodes[-1:]
        for place, node in enumerate(holders):
            first, end = (SLOTS * n // len(holders) for n in (place, place + 1))
            admin(node).execute_command("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        for node, bus in zip(nodes[:-1], buses, strict=False):
            last.execute_command("CLUSTER", "MEET", HOST, node.port, bus)
        for node in nodes:
            eventually(lambda node=node: _is_settled(node, size))
        yield nodes


def _is_settled(node: RedisServer, size: int) -> bool:
    client = admin(node)
    known = client.cluster("NODES").values()
    met = sum("handshake" not in other["flags"] for other in known)
    return met == size and client.cluster("INFO")["cluster_state"] == "ok"
