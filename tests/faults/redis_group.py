"""A Redis primary, its replica and a Sentinel."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from redis import Redis, ResponseError

from deploy.local import RedisServer
from tests.workers.waiting import until

SERVICE = "models"
# With neither a log nor timed saves, a restart finds exactly the last snapshot asked for.
OPTIONS = ("--appendonly", "no", "--save", "", "--repl-diskless-sync-delay", 0)
NEVER = 3_600_000  # milliseconds; Sentinel fails over only when a test means it to


class RedisGroup:
    def __init__(self, start: Callable[[Sequence[object]], RedisServer]) -> None:
        self.primary = start(OPTIONS)
        self._replica = start(self._following(self.primary))
        self._sentinel = start(["--sentinel"])
        self.url = f"redis+sentinel://{self._sentinel.address}/{SERVICE}"
        self._until_replicating()
        _ask(self._sentinel, "SENTINEL", "MONITOR", SERVICE, "127.0.0.1", self.primary.port, 1)
        self._set("down-after-milliseconds", NEVER)
        self._set("failover-timeout", 3000)

    def fail_over(self) -> None:
        """Kill the primary and wait for Sentinel to promote the replica. They then swap roles."""
        self._until_replicating()
        self.primary.kill()
        self._set("down-after-milliseconds", 1000)
        until(lambda: self._announced() == self._replica.port, "Sentinel promotes the replica")
        self._set("down-after-milliseconds", NEVER)
        self.primary, self._replica = self._replica, self.primary
        self.primary.options, self._replica.options = [*OPTIONS], self._following(self.primary)
        self._replica.start()

    def save(self) -> None:
        """Write the snapshot that a restart will find. One for the replica may be under way."""

        def saved() -> bool:
            with suppress(ResponseError):
                return bool(_ask(self.primary, "SAVE"))
            return False

        until(saved, "the primary saves")

    def _until_replicating(self) -> None:
        def is_linked() -> bool:
            primary, replica = (_ask(server, "INFO") for server in (self.primary, self._replica))
            same_history = primary["master_replid"] == replica["master_replid"]
            return bool(same_history and replica["master_link_status"] == "up")

        until(is_linked, "the replica follows the primary")

    def _announced(self) -> int:
        return int(_ask(self._sentinel, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE)[1])

    def _set(self, option: str, value: int) -> None:
        _ask(self._sentinel, "SENTINEL", "SET", SERVICE, option, value)

    @staticmethod
    def _following(primary: RedisServer) -> list[object]:
        return [*OPTIONS, "--replicaof", "127.0.0.1", primary.port]


def _ask(server: RedisServer, *command: object) -> Any:
    with Redis("127.0.0.1", server.port, protocol=2) as client:
        return client.execute_command(*command)
