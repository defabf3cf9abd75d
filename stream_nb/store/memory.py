"""A store in this process's memory."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from stream_nb.errors import Conflict, NoModel, StreamNBError
from stream_nb.store.cells import MODEL_TABLES, PER_FEATURE, Cells, apply, values_in
from stream_nb.store.protocol import (
    BORN,
    REMEMBERED,
    SHELVES,
    Shelf,
    Snapshot,
    Values,
    Write,
    new_stamp,
    shelf_bytes,
    shelved_at,
)
from stream_nb.store.replica import META, Replica

PAGE = 10_000


class MemoryStore:
    """Its replica is the model itself. The tables that scoring does not need are plain dicts."""

    address = "memory"

    def __init__(self, name: str = "default") -> None:
        self.name = name
        self._clear()

    def replica(self) -> Replica:
        return self._held()

    def read(self, wanted: Mapping[str, Sequence[str]]) -> Values:
        values: Values = {}
        for table, names in wanted.items():
            if self._replica and table.startswith(MODEL_TABLES):
                counts = values_in(self._replica.tables, table, names)
                values[table] = {
                    k: str(n) if n else None for k, n in zip(names, counts, strict=True)
                }
            else:
                values[table] = dict(
                    zip(names, map(self._notes.get(table, {}).get, names), strict=True)
                )
        return values

    def scan(self, table: str) -> Iterator[dict[str, str]]:
        held = self.snapshot() if table.startswith(MODEL_TABLES) else self._notes
        entries = iter(list(held.get(table, {}).items()))
        while page := dict(islice(entries, PAGE)):
            yield page

    def tables(self) -> set[str]:
        held = {table for table, notes in self._notes.items() if notes}
        return held | set(self._replica.tables.totals()) if self._replica else held

    def size(self, table: str) -> int:
        return len(self._notes.get(table, {}))

    def bytes_on(self, shelf: str) -> int:
        return self._shelf_bytes[shelf]

    def oldest(self, shelf: str) -> int | None:
        return next(map(shelved_at, self._notes[shelf].values()), None)

    def write(self, write: Write) -> None:
        if self.read({table: list(names) for table, names in write.expect.items()}) != write.expect:
            raise Conflict("the model changed during a write")
        if write.round:
            self._note_births(write.add.flat(), write.round)
        for table, amounts in write.add.cells.items():
            if not table.startswith(MODEL_TABLES):
                held = self._notes[table]
                sums = {name: int(held.get(name, 0)) + amount for name, amount in amounts.items()}
                self._put(table, {name: str(n) if n > 0 else None for name, n in sums.items()})
        assigned: Cells = {}
        for table, values in write.put.items():
            if table.startswith(MODEL_TABLES):
                assigned[table] = {name: int(value or 0) for name, value in values.items()}
            else:
                self._put(table, values)
        for table, limits in write.shelves.items():
            self._trim(table, limits)
        if write.versioned:
            self._notes[META]["version"] = str(int(self._notes[META].get("version", 0)) + 1)
        if "epoch" in write.put.get(META, {}):
            self._start_replica()
        apply(self._held().tables, write.add.cells, replace=False)
        apply(self._held().tables, assigned, replace=True)

    def snapshot(self) -> Snapshot:
        counts = self._held().tables.flat()
        return {table: dict(notes) for table, notes in self._notes.items() if notes} | {
            table: dict(zip(cells, map(str, cells.values()), strict=True))
            for table, cells in counts.items()
        }

    def restore(self, snapshot: Snapshot, *, overwrite: bool) -> None:
        if self._replica and not overwrite:
            raise StreamNBError(f"{self.address} already holds a model; --overwrite replaces it")
        remembered = {REMEMBERED: self._notes[REMEMBERED]} if self._notes[REMEMBERED] else {}
        self._load(snapshot | remembered | {META: snapshot[META] | {"epoch": new_stamp()}})

    def drop(self) -> bool:
        existed = self._replica is not None
        self._clear()
        return existed

    def was_dropped(self) -> bool:
        return True

    def close(self) -> None:
        pass

    def _held(self) -> Replica:
        if self._replica is None:
            raise NoModel(f"there is no model in {self.address}")
        return self._replica

    def _clear(self) -> None:
        self._replica: Replica | None = None
        self._notes: Snapshot = defaultdict(dict, {table: OrderedDict() for table in SHELVES})
        self._shelf_bytes: Counter[str] = Counter()

    def _load(self, snapshot: Snapshot) -> None:
        self._clear()
        counts: Cells = {}
        for table, values in snapshot.items():
            if table.startswith(MODEL_TABLES):
                counts[table] = dict(zip(values, map(int, values.values()), strict=True))
            elif table in SHELVES:
                self._put(
                    table, dict(sorted(values.items(), key=lambda entry: shelved_at(entry[1])))
                )
            else:
                self._notes[table] = dict(values)
        self._start_replica()
        apply(self._held().tables, counts, replace=True)

    def _start_replica(self) -> None:
        self._replica = Replica(self.name, self._notes[META])
        self._notes[META] = self._replica.meta

    def _put(self, table: str, values: Mapping[str, str | None]) -> None:
        held = self._notes[table]
        old = {name: held.pop(name) for name in values if name in held}
        new = {name: value for name, value in values.items() if value}
        held.update(new)  # at the young end
        if table in SHELVES:
            self._shelf_bytes[table] += shelf_bytes(new) - shelf_bytes(old)
        elif not held and table != META:
            del self._notes[table]

    def _trim(self, table: str, limits: Shelf) -> None:
        while oldest := next(iter(self._notes[table].items()), None):
            name, value = oldest
            if self._shelf_bytes[table] <= limits.most_bytes and shelved_at(value) >= limits.oldest:
                break
            self._put(table, {name: None})

    def _note_births(self, cells: Cells, round: int) -> None:
        for table, amounts in cells.items():
            if table.startswith(PER_FEATURE):
                before = values_in(self._held().tables, table, list(amounts))
                changes = {
                    name: None if old else str(round)
                    for (name, amount), old in zip(amounts.items(), before, strict=True)
                    if (old + amount <= 0 if old else amount > 0)
                }
                self._put(BORN + table, changes)
