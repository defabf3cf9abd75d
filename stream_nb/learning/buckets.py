"""A few thousand rows in the store, spread over buckets so that a commit rewrites only some."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_nb.kernels.types import Ints, Records
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.schema import Table, damaged


@dataclass(frozen=True)
class Buckets:
    """Under the table's name, `meta` holds the version that last changed the rows."""

    table: Table[int, bytes]
    row: np.dtype[Any]
    order: tuple[str, ...]  # the fields by which rows are sorted in memory
    bucket_of: Callable[[Records], Ints]  # from 0 to 255

    def read(self, store: Store) -> Records:
        buckets = store.read_all(self.table)
        for number, data in buckets.items():
            if len(data) % self.row.itemsize:
                raise damaged(self.table.name, b"%d" % number)
        rows = np.frombuffer(b"".join(buckets.values()), self.row)
        return rows.take(np.lexsort([rows[field] for field in reversed(self.order)]))

    def write(self, commit: Commit, rows: Records, changed: Records) -> None:
        """Store `rows`, given all those that came, went or changed since they were read."""
        numbers = np.unique(self.bucket_of(changed))
        buckets = self.bucket_of(rows).astype(np.uint8)
        order = np.argsort(buckets, kind="stable")
        data, size = rows.take(order).tobytes(), self.row.itemsize
        edges = (np.searchsorted(buckets[order], np.arange(257)) * size).tolist()
        commit.put(self.table, {n: data[edges[n] : edges[n + 1]] or None for n in numbers.tolist()})
        commit.meta[self.table.name] = str(commit.replica.version + 1)
