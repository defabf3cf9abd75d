"""Copy a model out of Redis while it is being written, and keep the copy current.

Each write adds an entry to the `changes` stream with the new values of what it changed. So a scan,
which mixes moments, followed by every entry since it began, is exactly one version. Versions
repeat after Redis loses writes, so each entry names the random stamp of its parent.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal

import msgspec

from stream_nb.errors import NoModel, Unavailable
from stream_nb.store.cells import MODEL_TABLES, Cells, apply
from stream_nb.store.checks import counts_of
from stream_nb.store.protocol import REMEMBERED, Snapshot, Write
from stream_nb.store.redis.keys import Keys
from stream_nb.store.replica import META, Replica, check_format, fault_in

Changes = dict[str, dict[str, str | Literal[False]]]
"""New values by table, then by name. False deletes."""

CELLS_AT_ONCE = 500_000
_entry = msgspec.msgpack.Decoder(list[tuple[str, msgspec.Raw, msgspec.Raw]])


class Broken(Exception):
    """The stream does not continue from the version in hand."""


class Feed:
    """Gathers the changes to some tables since one version."""

    def __init__(self, keys: Keys, meta: Mapping[str, str], wanted: Callable[[str], bool]) -> None:
        self._keys, self._wanted = keys, wanted
        self._version, self._stamp = int(meta["version"]), meta.get("stamp", "")
        self._epoch = meta["epoch"]
        self.changes: Changes = {}

    def drain(self) -> Changes:
        """Read up to the version that is current now, at least."""
        goal, stamp = self._keys.call("hmget", META, ["version", "stamp"])
        if stamp == self._stamp.encode():
            return self.changes
        while True:
            entries = self._keys.call("xrange", "changes", self._version + 1, count=32)
            if not entries or not stamp:
                raise Broken
            try:
                for _, entry in entries:
                    self._take(entry)
                if self._version >= int(goal or ""):
                    return self.changes
            except (ValueError, KeyError):  # Someone edited the stream or the version.
                raise Broken from None

    def _take(self, entry: Mapping[bytes, bytes]) -> None:
        if entry.get(b"parent") != self._stamp.encode():
            raise Broken
        for table, names, values in _entry.decode(entry[b"changes"]):
            if table == META or self._wanted(table):
                pairs = zip(
                    msgspec.msgpack.decode(names), msgspec.msgpack.decode(values), strict=True
                )
                self.changes.setdefault(table, {}).update(pairs)
        meta = self.changes[META]
        if meta.get("epoch", self._epoch) != self._epoch:
            raise Broken
        self._version, self._stamp = int(meta["version"]), str(meta["stamp"])


def refreshed(keys: Keys, replica: Replica | None) -> Replica:
    """Bring a replica up to date, or load a new one where that cannot be done."""
    for _ in range(5):
        try:
            if not replica:
                return _load(keys)
            _apply(keys, replica, Feed(keys, replica.meta, _is_model_table).drain())
            return replica
        except Broken:
            replica = None
    raise Unavailable(f"the model in Redis at {keys.address} changes faster than it can be read")


def apply_own_write(replica: Replica, write: Write, parent: str, stamp: str) -> None:
    """Apply a write that we made, if it is the replica's next version. Reading it costs more."""
    meta = write.put.get(META, {})
    only_adds = "epoch" not in meta and not any(map(_is_model_table, write.put))
    if only_adds and parent == replica.meta["stamp"]:
        with replica.lock:
            apply(replica.tables, write.add.cells, replace=False)
            _merge(replica.meta, meta | {"version": str(replica.version + 1), "stamp": stamp})


def was_edited(keys: Keys, replica: Replica) -> bool:
    """Tell whether `meta` was changed by hand, which the feed does not show."""
    meta = keys.decoded(META, keys.call("hgetall", META))
    return meta.get("stamp") == replica.meta["stamp"] and meta != replica.meta


def snapshot(keys: Keys) -> Snapshot:
    for _ in range(5):
        try:
            return _snapshot(keys)
        except Broken:
            continue
    raise Unavailable(f"the model in Redis at {keys.address} changes faster than it can be read")


def _load(keys: Keys) -> Replica:
    replica = Replica(keys.name, _meta(keys))
    feed = Feed(keys, replica.meta, _is_model_table)
    held: Cells = {}
    size = 0
    for table, page in _pages(keys, feed, _is_model_table):
        held.setdefault(table, {}).update(_integers(keys, table, page))
        if (size := size + len(page)) >= CELLS_AT_ONCE:
            apply(replica.tables, held, replace=True)
            held, size = {}, 0
    apply(replica.tables, held, replace=True)
    _apply(keys, replica, feed.changes)
    return replica


def _snapshot(keys: Keys) -> Snapshot:
    def versioned(table: str) -> bool:
        return table not in (META, REMEMBERED)

    tables = {META: _meta(keys)}
    feed = Feed(keys, tables[META], versioned)
    for table, page in _pages(keys, feed, versioned):
        tables.setdefault(table, {}).update(page)
    for table, changes in feed.changes.items():
        _merge(tables.setdefault(table, {}), changes)
    for table in filter(_is_model_table, tables):
        _integers(keys, table, tables[table])  # A backup that cannot be opened is no backup.
    for page in keys.scan(REMEMBERED):  # Scorers write it outside the feed, so it is read last.
        tables.setdefault(REMEMBERED, {}).update(page)
    return {table: values for table, values in tables.items() if values}


def _pages(
    keys: Keys, feed: Feed, wanted: Callable[[str], bool]
) -> Iterator[tuple[str, dict[str, str]]]:
    if not (tables := keys.tables()):
        feed.drain()  # The whole model may have been dropped.
        raise keys.damaged(f"{keys.prefix}tables is gone, but the model's other keys are not")
    for table in filter(wanted, tables):
        for page in keys.scan(table):
            yield table, page
            feed.drain()  # Otherwise the stream's cap could drop an entry during a long scan.
    feed.drain()


def _meta(keys: Keys) -> dict[str, str]:
    meta = keys.decoded(META, keys.call("hgetall", META))
    if not meta:
        # One command, since the model may be created or dropped meanwhile. `meta` counts for two.
        if keys.call("exists", "tables", keys.prefix + META, keys.prefix + META) == 1:
            raise keys.damaged(f"{keys.prefix}{META} is gone, but the model's other keys are not")
        raise NoModel(f"there is no model {keys.name!r} in Redis at {keys.address}")
    check_format(meta.get("format"))
    if fault := fault_in(meta) if "stamp" in meta else "has lost its stamp":
        raise keys.damaged(f"{keys.prefix}{META} {fault}")
    return meta


def _apply(keys: Keys, replica: Replica, changes: Changes) -> None:
    if not changes:
        return
    cells = {table: _integers(keys, table, changes[table]) for table in changes if table != META}
    with replica.lock:
        apply(replica.tables, cells, replace=True)
        _merge(replica.meta, changes[META])


def _merge(values: dict[str, str], changes: Mapping[str, str | Literal[False] | None]) -> None:
    for name, value in changes.items():
        if value:
            values[name] = value
        else:
            values.pop(name, None)


def _integers(keys: Keys, table: str, values: Mapping[str, str | Literal[False]]) -> dict[str, int]:
    try:
        return counts_of(table, values)
    except ValueError as error:
        raise keys.damaged(f"{keys.prefix}{error}") from None


def _is_model_table(table: str) -> bool:
    return table.startswith(MODEL_TABLES)
