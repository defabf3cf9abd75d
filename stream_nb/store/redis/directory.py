"""The models and aliases in a Redis.

An alias is one hash under its own name's prefix, so whoever may read a model of that name may read
it too, and on a Cluster it needs no slot in common with the model that it names.
"""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.store.directory import Alias, Directory
from stream_nb.store.protocol import now
from stream_nb.store.redis.connection import masters
from stream_nb.store.redis.faults import translated
from stream_nb.store.redis.keys import ALIAS, NAME, Keys
from stream_nb.store.redis.url import parse
from stream_nb.store.schema import META


class RedisDirectory(Directory):
    def __init__(self, url: str) -> None:
        self._url = url

    def models(self) -> list[str]:
        return self._names_with(META)

    def aliases(self) -> list[Alias]:
        """Leave out those that this user may not read."""
        found = []
        for name in self._names_with(ALIAS):
            keys = Keys(self._url, name)
            try:
                found.append(_read(keys))
            except Unavailable:
                raise
            except StreamNBError:
                continue
            finally:
                keys.client.close()
        return list(filter(None, found))

    def set_alias(self, name: str, model: str | None, previous: str | None = None) -> None:
        keys = Keys(self._url, name)
        with closing(keys.client):
            if model in (None, name):
                keys.call("UNLINK", ALIAS)
            elif model != previous:
                keys.call("HSET", ALIAS, "model", model, "previous", previous or "", "since", now())

    def _names_with(self, key: str) -> list[str]:
        location = parse(self._url)
        with translated(location.address):
            found = {name for master in masters(location) for name in _search(master, key)}
        return sorted(filter(NAME.fullmatch, found))


def target(keys: Keys, *, own: bool = False) -> str:
    """Name the model that a name leads to. With `own`, a model of that name beats its alias."""
    alias = _read(keys)
    return keys.name if not alias or (own and keys.call("EXISTS", META)) else alias.model


def _read(keys: Keys) -> Alias | None:
    values = keys.read(ALIAS, [b"model", b"previous", b"since"])
    model, previous, since = ((value or b"").decode(errors="replace") for value in values)
    if not model:
        return None
    return Alias(keys.name, model, previous or None, int(since) if since.isdecimal() else 0)


def _search(client: Any, key: str) -> Iterator[str]:
    with closing(client):
        for match in client.scan_iter(f"snb:{{*}}:{key}", count=10_000):
            yield match.decode(errors="replace").removeprefix("snb:{").removesuffix(f"}}:{key}")
