"""Counts by name: to and from the hashes of a store."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from stream_nb.counts.counts import Counts
from stream_nb.counts.delta import Delta, Entries, stream_of
from stream_nb.counts.table import Table
from stream_nb.kernels.matrix import COUNTS, LAYERS
from stream_nb.kernels.streams import NAME_END, padded
from stream_nb.kernels.types import Ints, Records


class NamedCounts(Counts):
    def __init__(self, tables: Sequence[Table], presence: dict[int, int], **kind: bool) -> None:
        super().__init__(tables, presence, **kind)
        self._prefixes = [list(map(table.prefix, range(len(table.kinds)))) for table in tables]
        self._layers = {
            prefix: (table, layer)
            for table, prefixes in enumerate(self._prefixes)
            for layer, prefix in enumerate(prefixes)
        }
        self._by_class = np.array([table.by_class for table in tables])

    def holds(self, key: str) -> bool:
        """Tell whether a hash of this name belongs to these tables."""
        prefix, label = _parts(key)
        found = self._layers.get(prefix)
        return found is not None and self.tables[found[0]].by_class == (label is None)

    def entries(self, delta: Delta, values: Ints) -> Entries:
        """Name a delta's cells, with a value for each."""
        tables = self.vocabulary.tables_of(delta.rows).astype(np.int64)
        by_class = self._by_class[tables]
        hashes = np.where(
            by_class, tables - len(self.tables), delta.columns * np.int64(len(self.tables)) + tables
        )
        order = np.argsort(hashes, kind="stable")  # Tables by class come first.
        ends = np.flatnonzero(np.diff(hashes[order], append=-len(self.tables) - 1)) + 1
        labels, lasts = list(self.columns), order[ends - 1]
        keys = [
            self._key(table, column % LAYERS, labels[column // LAYERS])
            for table, column in zip(
                tables[lasts].tolist(), delta.columns[lasts].tolist(), strict=True
            )
        ]
        of_events, of_features = np.split(order, [np.count_nonzero(by_class)])
        classes = map(labels.__getitem__, (delta.columns[of_events] // LAYERS).tolist())
        names = stream_of(classes) + self.vocabulary.stream(delta.rows[of_features])
        return Entries(keys, ends, names, values[order])

    def amounts(self, delta: Delta) -> Entries:
        return self.entries(delta, delta.amounts)

    def delta(self, entries: Entries) -> Delta:
        """Find the cells of some entries, in their order, giving new features a row."""
        sizes = np.diff(entries.ends, prepend=0)
        parts = list(map(_parts, entries.keys))
        found = np.array([self._layers[prefix] for prefix, _ in parts], np.int32).reshape(-1, 2)
        is_class = self._by_class[found[:, 0]]
        classes = np.zeros(len(parts), np.int32)
        classes[~is_class] = self.columns_of([label for _, label in parts if label is not None])
        tables, columns = (
            np.repeat(found[:, 0], sizes),
            np.repeat(classes * LAYERS + found[:, 1], sizes),
        )

        stream, by_class = padded(entries.names), np.repeat(is_class, sizes)
        if is_class.any():  # Their names are classes, and their one feature has an empty name.
            name_ends = np.flatnonzero(stream == NAME_END)
            begins = np.concatenate([[0], name_ends + 1])[:-1]
            spans = zip(begins[by_class].tolist(), name_ends[by_class].tolist(), strict=True)
            labels = [entries.names[begin:end].decode() for begin, end in spans]
            columns[by_class] = self.columns_of(labels) * LAYERS
            kept = ~np.repeat(by_class, name_ends + 1 - begins)
            kept[name_ends] = True
            stream = padded(stream[: len(kept)][kept])
        rows = self.vocabulary.rows(stream, 0, tables, True)
        return self.scoped(Delta(rows, columns, np.array(entries.values, np.int64)))

    def assign(self, entries: Entries) -> None:
        """Set values, as in loading a model or following its changes. Zero deletes one."""
        self.add(self.delta(entries), replace=True)

    def everything(self, most: int = 100_000) -> Iterator[Entries]:
        """Give every value, in pieces of about `most`. The counts must not change meanwhile."""
        for cells in self.pieces(np.arange(len(self.vocabulary), dtype=np.int32), most):
            yield self.amounts(cells)

    def pieces(self, rows: Ints, most: int) -> Iterator[Delta]:
        """Give the cells of some rows, about `most` at a time, as they are when each is taken."""
        self.cover_rows()
        sizes, numbering = np.cumsum(self.matrix.rows["length"][rows]), self.numbering
        cuts = np.searchsorted(sizes, np.arange(most, sizes.max(initial=0), most), side="right")
        del sizes
        for piece in np.split(rows, cuts):
            if self.numbering == numbering and (cells := self.cells(piece)):
                yield cells

    def flat(self) -> dict[str, dict[str, int]]:
        """Give every value, by hash and name."""
        return self.amounts(self.cells(np.arange(len(self.vocabulary)))).dicts()

    def totals(self) -> dict[str, tuple[int, int]]:
        """Give the number of entries and their sum, for each hash that has any."""
        totals, labels = self.matrix.totals, list(self.columns)
        found: dict[str, tuple[int, int]] = {}
        places = np.nonzero(totals["cells"])
        held = zip(*(p.tolist() for p in places), totals[places].tolist(), strict=True)
        for table, layer, column, (total, cells) in held:
            size, whole = found.get(key := self._key(table, layer, labels[column]), (0, 0))
            found[key] = size + cells, whole + total
        return found

    def totals_at(self, cells: Delta) -> Records:
        """Give the total of the hash that holds each of some cells."""
        totals, tables = self.matrix.totals, self.vocabulary.tables_of(cells.rows)
        found: Records = totals[tables, cells.columns % LAYERS, cells.columns // LAYERS]
        for place in np.flatnonzero(self._by_class[tables]):
            by_class = totals[tables[place], COUNTS]
            found[place] = by_class["sum"].sum(), by_class["cells"].sum()
        return found

    def summary(self) -> list[int]:
        """Give what scoring needs beyond some rows and `totals`: the features in each table."""
        sizes: list[int] = self.matrix.sizes.sum(axis=0)[self.prunable].tolist()
        return sizes

    def summary_after(self, delta: Delta, before: Ints, after: Ints) -> list[int]:
        """Give what `summary` would, were a delta's cells to go from some values to others."""
        turns = (np.sign(after) - np.sign(before)) * (delta.columns % LAYERS == COUNTS)
        turned = np.flatnonzero(turns)
        rows, places = np.unique(delta.rows[turned], return_inverse=True)
        counted = self.matrix.rows["counted"][rows]
        gained = np.sign(counted + np.bincount(places, turns[turned])) - np.sign(counted)
        by_table = np.bincount(self.vocabulary.tables_of(rows), gained, len(self.tables))
        sizes: list[int] = (self.summary() + by_table[self.prunable].astype(np.int64)).tolist()
        return sizes

    def impose(self, summary: Sequence[int], totals: Mapping[str, tuple[int, int]]) -> None:
        """Make tables that hold only some features score those as the whole model does."""
        for key, (cells, total) in totals.items():
            prefix, label = _parts(key)
            table, layer = self._layers[prefix]
            if label is not None:
                [column] = self.columns_of([label])
                self.matrix.totals[table, layer, column] = total, cells
        self.matrix.sizes[0, self.prunable] = summary
        self.revision += 1

    def _key(self, table: int, layer: int, label: str) -> str:
        prefix = self._prefixes[table][layer]
        return prefix if self.tables[table].by_class else f"{prefix}:{label}"


def _parts(key: str) -> tuple[str, str | None]:
    """Give a hash's prefix, and its class if it is of one."""
    parts = key.split(":", 2)
    return (key, None) if len(parts) < 3 else (f"{parts[0]}:{parts[1]}", parts[2])
