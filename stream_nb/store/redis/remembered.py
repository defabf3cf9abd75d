"""Remembered events in Redis. Many scorers write them at once, so they are in no commit."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct

from stream_nb.errors import NoModel
from stream_nb.store.redis.keys import NAMES_PER_COMMAND, Keys
from stream_nb.store.remembered import (
    ENTRY_OVERHEAD,
    TIME_DIGITS,
    RememberedEvents,
    RememberedUsage,
    Retention,
)
from stream_nb.store.schema import (
    BY_AGE,
    BY_SCOPE,
    META,
    REMEMBERED,
    SHARES,
    SIZES,
    TABLES,
    TEXT,
    StoredTable,
)

KEYS = REMEMBERED, BY_AGE, BY_SCOPE, SHARES, SIZES

_TABLE = StoredTable(REMEMBERED, TEXT, TEXT)
_FOR_EVER = Retention(oldest=0, most_bytes=2**53)


class _Arguments(Struct):
    ids: Sequence[str]
    values: Sequence[str]  # With none, the ids are deleted.
    oldest: str
    most_bytes: float
    by_scope: bool
    entry_overhead: int = ENTRY_OVERHEAD
    time_digits: int = TIME_DIGITS


class RedisRemembered(RememberedEvents):
    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    def put(self, entries: Mapping[str, str], retention: Retention) -> None:
        self._run(list(entries), list(entries.values()), retention)

    def get(self, ids: Iterable[str]) -> dict[str, str]:
        names = list(map(str.encode, ids))
        return _TABLE.decoded(zip(names, self._keys.read(REMEMBERED, names), strict=True))

    def ids(self, prefix: str) -> set[str]:
        names = (name.decode() for page in self._keys.scan(REMEMBERED) for name in page)
        return {id for id in names if id.startswith(prefix)}

    def delete(self, ids: Iterable[str]) -> None:
        self._run(list(ids), [], _FOR_EVER)

    def usage(self) -> RememberedUsage:
        oldest = "ZRANGE", BY_AGE, 0, 0, "WITHSCORES"
        reads = [("HLEN", REMEMBERED), ("HMGET", SIZES, REMEMBERED), oldest]
        entries, (size,), first = self._keys.pipeline(reads)
        held = int(size) if entries and size and size.isdigit() else 0
        return RememberedUsage(entries, held, int(float(first[1])) if first else None)

    def _run(self, ids: list[str], values: list[str], retention: Retention) -> None:
        keys, oldest, most = self._keys, str(retention.oldest), float(retention.most_bytes)
        for start in range(0, len(ids) or 1, NAMES_PER_COMMAND):
            page = slice(start, start + NAMES_PER_COMMAND)
            arguments = _Arguments(ids[page], values[page], oldest, most, retention.by_scope)
            request = msgspec.msgpack.encode(arguments)
            if not keys.run("remember", [META, *KEYS, TABLES], request):
                raise NoModel(f"there is no model {keys.name!r} to remember events for")
