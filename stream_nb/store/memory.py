"""A store in this process's memory."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from stream_nb.counts.scopes import scope_name
from stream_nb.errors import Conflict, NoModel, Stale, StreamNBError
from stream_nb.spec import Spec
from stream_nb.store import migrations, totals
from stream_nb.store.changes import Changes, merge, paged
from stream_nb.store.meta import Meta, new_stamp
from stream_nb.store.protocol import Backup, Commit, Route, Store, Stored
from stream_nb.store.remembered import (
    RememberedEvents,
    RememberedUsage,
    Retention,
    retained_bytes,
    stamped_at,
)
from stream_nb.store.replica import Replica
from stream_nb.store.schema import META, REMEMBERED, TOTALS, StoredTable

COUNTS_PER_PAGE = 50_000

_Tables = dict[str, dict[bytes, bytes]]


class MemoryStore(Store):
    """The replica is the model itself. The tables that scoring does not need are plain dicts."""

    address = "memory"
    _replica: Replica | None
    _tables: _Tables
    _scored: OrderedDict[str, str]  # the remembered events, oldest first
    _scored_bytes: int

    def __init__(self, name: str = "default") -> None:
        self.name, self.route = name, Route(name)
        self._clear()

    @property
    def remembered(self) -> RememberedEvents:
        return _MemoryRemembered(self)

    @property
    def backup(self) -> Backup:
        return MemoryBackup(self)

    def replica(self) -> Replica:
        return self._held()

    def create(self, spec: Spec) -> None:
        self._begin_change()
        if self._replica:
            raise Conflict("the model exists already")
        self._replica = Replica(self.name, Meta.first(spec))

    def upgrade(self) -> bool:
        return migrations.convert_tables(self)

    def commit(self, commit: Commit) -> None:
        replica = commit.replica
        with replica.lock:
            for table, values in commit.expected.items():
                if list(self._read(table, list(values))) != list(values.values()):
                    raise Conflict(f"`{table}` is not as the commit expects")
            if commit.is_empty:
                return
            if replica is not self._replica or replica.version != commit.version:
                raise Stale("another commit came first")
            if commit.puts or commit.cleared:
                _apply(self._tables, commit.cleared, commit.puts)
            replica.advance(commit.delta, commit.meta.edits)
            if "epoch" in commit.meta.edits:
                self._replica = Replica(self.name, Meta(replica.meta.stored))

    def size(self, table: StoredTable[Any, Any]) -> int:
        return len(self._tables.get(table.name, ()))

    def tables(self) -> set[str]:
        if not self._replica:
            return set()
        remembered = [REMEMBERED] if self._scored else []
        return {META, *self._replica.tables.totals(), *self._tables, *remembered}

    def _read(self, table: str, names: Sequence[bytes]) -> Iterable[bytes | None]:
        return map(self._tables.get(table, {}).get, names)

    def _scan(self, table: str) -> Iterator[dict[bytes, bytes]]:
        return paged(list(self._tables.get(table, {}).items()))

    def _held(self) -> Replica:
        if self._replica is None:
            raise NoModel(f"there is no model in {self.address}")
        return self._replica

    def _begin_change(self) -> None:
        """Let a store that keeps a file refuse a change, or note that it must save."""

    def _clear(self) -> None:
        self._replica, self._tables, self._scored, self._scored_bytes = None, {}, OrderedDict(), 0

    def _load(self, pages: Iterable[Changes], *, keeps_remembered: bool = False) -> None:
        """Take the place of the model that is here, once every page has been read."""
        replica, tables = None, _Tables()
        for page in pages:
            replica = replica or Replica(self.name, Meta({k: v for k, v in page.meta.items() if v}))
            replica.apply(page)
            _apply(tables, page.cleared, page.tables)
        tables.pop(TOTALS, None)
        scored = {k.decode(): v.decode() for k, v in tables.pop(REMEMBERED, {}).items()}
        self._replica, self._tables = replica, tables
        if not (keeps_remembered and self._scored):
            self._scored = OrderedDict(sorted(scored.items(), key=lambda e: stamped_at(e[1])))
            self._scored_bytes = retained_bytes(scored)


class MemoryBackup(Backup):
    def __init__(self, store: MemoryStore) -> None:
        self._store = store

    def export(self) -> Iterator[Changes]:
        store, replica = self._store, self._store._held()
        with replica.lock:
            yield Changes(meta={**replica.meta.stored})
            for entries in replica.tables.everything(COUNTS_PER_PAGE):
                yield Changes(counts=entries)
            scored = ((k.encode(), v.encode()) for k, v in store._scored.items())
            yield Changes(tables={TOTALS: totals.of(replica.tables, replica.calibration)})
            others = ((table, values.items()) for table, values in store._tables.items())
            for table, values in [*others, (REMEMBERED, scored)]:
                for page in paged(values):
                    yield Changes(tables={table: {**page}})

    def restore(self, pages: Iterable[Changes], *, overwrite: bool) -> None:
        store = self._store
        if store._replica and not overwrite:
            raise StreamNBError(f"{store.address} already holds a model; --overwrite replaces it")
        store._load(pages, keeps_remembered=True)
        store._held().update_meta({"epoch": new_stamp()})

    def drop(self) -> bool:
        existed = self._store._replica is not None
        self._store._clear()
        return existed


class _MemoryRemembered(RememberedEvents):
    def __init__(self, store: MemoryStore) -> None:
        self._store = store

    def put(self, entries: Mapping[str, str], retention: Retention) -> None:
        store = self._store
        with store._held().lock:
            self.delete(entries)
            store._scored.update(entries)
            store._scored_bytes += retained_bytes(entries)
            while store._scored:
                id, value = next(iter(store._scored.items()))
                if stamped_at(value) >= retention.oldest:
                    if store._scored_bytes <= retention.most_bytes:
                        break
                    if retention.by_scope:
                        id = self._oldest_of_the_largest_scope()
                store._scored_bytes -= retained_bytes({id: store._scored.pop(id)})

    def _oldest_of_the_largest_scope(self) -> str:
        shares = Counter[str]()
        for id, value in self._store._scored.items():
            shares[scope_name(id)] += retained_bytes({id: value})
        [(largest, _)] = shares.most_common(1)
        return next(id for id in self._store._scored if scope_name(id) == largest)

    def get(self, ids: Iterable[str]) -> dict[str, str]:
        return {id: value for id in ids if (value := self._store._scored.get(id))}

    def ids(self, prefix: str) -> set[str]:
        return {id for id in list(self._store._scored) if id.startswith(prefix)}

    def delete(self, ids: Iterable[str]) -> None:
        store, scored = self._store, self._store._scored
        with store._held().lock:
            store._begin_change()
            store._scored_bytes -= retained_bytes({i: scored.pop(i) for i in ids if i in scored})

    def usage(self) -> RememberedUsage:
        store = self._store
        oldest = next(map(stamped_at, store._scored.values()), None)
        return RememberedUsage(len(store._scored), store._scored_bytes, oldest)


def _apply(tables: _Tables, cleared: Iterable[str], puts: Stored) -> None:
    for table in cleared:
        tables.pop(table, None)
    for table, values in puts.items():
        merge(tables.setdefault(table, {}), values)
        if not tables[table]:
            del tables[table]
