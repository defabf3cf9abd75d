"""A model kept in Redis hashes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from stream_nb.errors import Conflict, StreamNBError, Unavailable
from stream_nb.store import protocol
from stream_nb.store.cells import PER_FEATURE
from stream_nb.store.protocol import BORN, REMEMBERED, SHELVES, Snapshot, Values, Write
from stream_nb.store.redis import feed
from stream_nb.store.redis.connection import eviction_policy
from stream_nb.store.redis.faults import Full, translated
from stream_nb.store.redis.keys import PAGE, Keys
from stream_nb.store.replica import META, Replica

FEED_BYTES = 1_000_000, 32_000_000
STAGING_SECONDS = 3600  # after which the keys of an import that died go by themselves


class RedisStore:
    def __init__(self, url: str, name: str, *, writable: bool = True) -> None:
        self._keys = keys = Keys(url, name)
        self._replica: Replica | None = None
        self.name, self.address = name, f"Redis at {keys.address}"
        with translated(keys.address):
            policy = eviction_policy(keys.client)
        if writable and policy.startswith("allkeys-"):
            raise StreamNBError(
                f"{self.address} has maxmemory-policy {policy}, which could delete part of "
                "a model; set it to noeviction"
            )

    def replica(self) -> Replica:
        self._replica = feed.refreshed(self._keys, self._replica)
        return self._replica

    def read(self, wanted: Mapping[str, Sequence[str]]) -> Values:
        packed = self._keys.run("read", list(wanted.items()), flags="no-writes")
        try:
            found = msgspec.msgpack.decode(packed)
        except ValueError:
            suspects = " or ".join(self._keys.prefix + table for table in wanted)
            raise self._keys.damaged(f"{suspects} holds bytes that are not UTF-8") from None
        return {
            table: {name: value or None for name, value in zip(names, values, strict=True)}
            for (table, names), values in zip(wanted.items(), found, strict=True)
        }

    def scan(self, table: str) -> Iterator[dict[str, str]]:
        return self._keys.scan(table)

    def tables(self) -> set[str]:
        return self._keys.tables()

    def size(self, table: str) -> int:
        return int(self._keys.call("hlen", table))

    def bytes_on(self, shelf: str) -> int:
        (size,) = self._keys.call("hmget", "sizes", [shelf])
        return int(size) if size and size.isdigit() else 0

    def oldest(self, shelf: str) -> int | None:
        first = self._keys.call("zrange", f"{shelf}:by-age", 0, 0, withscores=True)
        return int(first[0][1]) if first else None

    def write(self, write: Write) -> None:
        additions = [
            (
                table,
                names,
                amounts,
                table.startswith("weights:"),
                write.round > 0 and table.startswith(PER_FEATURE) and BORN + table,
            )
            for table, names, amounts in write.add.tables()
        ]
        stamp = protocol.new_stamp()
        argument = {
            "expect": _columns(write.expect),
            "add": additions,
            "put": _columns(write.put),
            "shelves": write.shelves,
            "round": str(write.round),
            "stamp": write.versioned and stamp,
            "feed_bytes": self._feed_bytes(),
            "entry_overhead": protocol.ENTRY_OVERHEAD,
            "time_digits": protocol.TIME_DIGITS,
        }
        try:
            parent = self._keys.run("write", argument)
        except Full:
            if not write.frees:
                raise
            # The feed is cut short, or its list of deletions would take up the room that they make.
            parent = self._keys.run("write", argument | {"feed_bytes": 0}, flags="allow-oom")
        if parent is None:
            if self._replica and feed.was_edited(self._keys, self._replica):
                self._replica = None  # Otherwise every write made from it would conflict, for ever.
            raise Conflict("the model changed during a write")
        if self._replica and write.versioned:
            feed.apply_own_write(self._replica, write, parent.decode(), stamp)

    def snapshot(self) -> Snapshot:
        return feed.snapshot(self._keys)

    def restore(self, snapshot: Snapshot, *, overwrite: bool) -> None:
        """Fill keys beside the model, then rename them over it in one script."""
        exists = StreamNBError(f"the model {self.name!r} exists already; --overwrite replaces it")
        if not overwrite and self.tables():
            raise exists
        epoch = protocol.new_stamp()
        staging = f"staging:{epoch}:"
        tables = {table: values for table, values in snapshot.items() if values}
        tables[META] = snapshot[META] | {"epoch": epoch, "stamp": epoch}
        contents = list(_keys_of(tables))
        try:
            for name, kind, content in contents:
                self._fill(staging + name, kind, content)
            staged = [(name, MEASURES[kind], len(content)) for name, kind, content in contents]
            outcome = self._replace(
                overwrite, staging=staging, staged=staged, epoch=epoch, keep=REMEMBERED
            )
        finally:
            with suppress(Unavailable):  # They expire anyway, and the import may have succeeded.
                for name, _, _ in contents:
                    self._keys.call("unlink", staging + name)
        if outcome == "exists":
            raise exists
        if outcome == "incomplete":
            raise StreamNBError(f"{self.address} lost part of the import; the model is unchanged")

    def drop(self) -> bool:
        """Leave one key if the model had read a topic, whose consumer group outlives it."""
        had_topics = self._keys.call("exists", protocol.TOPICS)
        existed = self._replace(overwrite=True, staged=[]) == "replaced"
        if had_topics:
            self._keys.call("set", "dropped", protocol.now())
        return existed

    def was_dropped(self) -> bool:
        return bool(self._keys.call("exists", "dropped"))

    def close(self) -> None:
        self._keys.client.close()

    def _feed_bytes(self) -> int:
        """A replica that falls out of the feed reloads, which costs less for a smaller model."""
        least, most = FEED_BYTES
        return min(max(4 * self._replica.spec.budget, least), most) if self._replica else most

    def _replace(self, overwrite: bool, **more: object) -> str:
        argument = {"overwrite": overwrite, "shelves": SHELVES, **more}
        return str(self._keys.run("replace", argument, flags="allow-oom").decode())

    def _fill(self, name: str, kind: str, content: Mapping[str, Any]) -> None:
        entries = iter(content.items())
        while page := dict(islice(entries, PAGE)):
            if kind == "sadd":
                self._keys.call(kind, name, *page)
            else:
                self._keys.call(kind, name, mapping=page)
            self._keys.call("expire", name, STAGING_SECONDS)


MEASURES = {"hset": "HLEN", "zadd": "ZCARD", "sadd": "SCARD"}


def _keys_of(snapshot: Snapshot) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """Yield each key that holds a snapshot: its name, the command that fills it, its content."""
    yield "tables", "sadd", snapshot
    sizes = {"changes": 0}
    for table, values in snapshot.items():
        yield table, "hset", values
        if table in SHELVES:
            sizes[table] = protocol.shelf_bytes(values)
            yield f"{table}:by-age", "zadd", {k: protocol.shelved_at(v) for k, v in values.items()}
    yield "sizes", "hset", sizes


def _columns(values: Values) -> list[tuple[str, list[str], list[str | bool]]]:
    return [(t, list(v), [text or False for text in v.values()]) for t, v in values.items() if v]
