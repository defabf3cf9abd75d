"""Remembered events in Redis. Many scorers write them at once, so they are in no commit."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct

from stream_nb.errors import NoModel
from stream_nb.store.redis.keys import NAMES_PER_COMMAND, TABLES, Keys
from stream_nb.store.retention import ENTRY_OVERHEAD, TIME_DIGITS, Retention, Usage
from stream_nb.store.schema import META, REMEMBERED

BY_AGE = f"{REMEMBERED}:by-age"  # a sorted set of the ids, by time
SIZES = "sizes"  # "remembered" -> the bytes that count against the cap
KEYS = REMEMBERED, BY_AGE, SIZES

_FOR_EVER = Retention(oldest=0, most_bytes=2**53)


class Request(Struct):
    ids: Sequence[str]
    values: Sequence[str]  # With none, the ids are deleted.
    oldest: str
    most_bytes: float
    entry_overhead: int = ENTRY_OVERHEAD
    time_digits: int = TIME_DIGITS


def put(keys: Keys, entries: Mapping[str, str], retention: Retention) -> None:
    _run(keys, list(entries), list(entries.values()), retention)


def delete(keys: Keys, ids: Iterable[str]) -> None:
    _run(keys, list(ids), [], _FOR_EVER)


def usage(keys: Keys) -> Usage:
    entries, (size,), first = keys.pipeline(
        [("HLEN", REMEMBERED), ("HMGET", SIZES, REMEMBERED), ("ZRANGE", BY_AGE, 0, 0, "WITHSCORES")]
    )
    held = int(size) if entries and size and size.isdigit() else 0
    return Usage(entries, held, int(float(first[1])) if first else None)


def _run(keys: Keys, ids: list[str], values: list[str], retention: Retention) -> None:
    for start in range(0, len(ids) or 1, NAMES_PER_COMMAND):
        page = slice(start, start + NAMES_PER_COMMAND)
        request = Request(
            ids[page], values[page], str(retention.oldest), float(retention.most_bytes)
        )
        if not keys.run("remember", [META, *KEYS, TABLES], msgspec.msgpack.encode(request)):
            raise NoModel(f"there is no model {keys.name!r} to remember events for")
