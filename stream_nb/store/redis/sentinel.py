"""Ask Sentinels where the master is, whenever a connection is made."""

from contextlib import suppress
from typing import Any

import redis

from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.store.redis.faults import translated
from stream_nb.store.redis.url import Location

SECONDS = 2  # that one Sentinel may take, before the next is asked


class Sentinels:
    """Unlike redis-py's own, tells a wrong password or name from a master that is missing."""

    def __init__(self, location: Location, options: dict[str, Any]) -> None:
        self._location, self._hosts = location, list(location.hosts)
        patience = {"socket_timeout": SECONDS, "socket_connect_timeout": SECONDS}
        self._options: dict[str, Any] = options | patience | {"db": 0}

    def discover_master(self, service_name: str) -> tuple[str, int]:
        address, answers = self._location.address, []
        for host in self._hosts:
            with suppress(Unavailable), translated(address):
                answers.append(masters := self._masters(host))
                state = masters.get(service_name)
                if state and state["is_master"] and not state["is_sdown"]:
                    self._hosts = [host, *(other for other in self._hosts if other != host)]
                    return state["ip"], state["port"]
        if not answers:
            raise Unavailable(f"cannot use Redis at {address}: no Sentinel answers")
        if any(service_name in masters for masters in answers) or not any(answers):
            raise Unavailable(f"Redis at {address} has no master yet")
        known = ", ".join(sorted({name for masters in answers for name in masters}))
        raise StreamNBError(f"the Sentinels at {address} know no such master, only {known}")

    def _masters(self, host: tuple[str, int]) -> Any:
        """Sentinels with no credentials of their own get the master's, if they ask for any."""
        try:
            return _ask(host, self._options | self._location.sentinel_login)
        except redis.AuthenticationError:
            if self._location.sentinel_login["password"]:
                raise
        return _ask(host, self._options)


def _ask(host: tuple[str, int], options: dict[str, Any]) -> Any:
    sentinel: Any = redis.Redis(*host, **options)
    with sentinel:
        return sentinel.sentinel_masters()
