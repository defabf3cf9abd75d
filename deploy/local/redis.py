"""One Redis server, set up as a model's store should be."""

import re
from collections.abc import Iterable
from pathlib import Path

from deploy.local import programs
from deploy.local.ports import HOST
from deploy.local.server import Server


class RedisServer(Server):
    """Redis with an append-only file and no eviction.

    `options` are further command-line arguments, and override the defaults:
    `("--replicaof", "127.0.0.1", 6379)`, `("--cluster-enabled", "yes")`, `("--sentinel",)`.
    `program` may name a compatible server, such as `valkey-server`.
    """

    name = "Redis"
    ready_line = re.compile(rb"Ready to accept connections|Sentinel ID is")

    def __init__(
        self,
        directory: str | Path,
        port: int | None = None,
        options: Iterable[object] = (),
        program: str = "redis-server",
    ) -> None:
        super().__init__(directory, port)
        self.options = list(options)
        self.program = program

    @property
    def url(self) -> str:
        return f"redis://{self.address}/0"

    def _prepare(self) -> list[str]:
        config = self.directory / "redis.conf"
        config.write_text(
            f"bind {HOST}\nport {self.port}\nappendonly yes\nmaxmemory-policy noeviction\n"
        )
        return [str(programs.find(self.program)), str(config), *map(str, self.options)]
