"""How many counts have each value, by table and class."""

import numpy as np

from stream_nb.kernels.matrix import COUNTS, LAYERS
from stream_nb.kernels.types import Ints


class Histogram:
    """Each item says that `sizes` features of a table have the count `values` in a column."""

    def __init__(self) -> None:
        self.tables = self.columns = self.values = self.sizes = np.zeros(0, np.int64)

    def change(self, tables: Ints, columns: Ints, old: Ints | int, new: Ints) -> None:
        is_count = columns % LAYERS == COUNTS
        parts = [(self.tables, self.columns, self.values, self.sizes)]
        for values, sign in ((np.broadcast_to(old, new.shape), -1), (new, 1)):
            held = is_count & (values > 0)
            signs = np.full(np.count_nonzero(held), sign)
            parts.append((tables[held], columns[held] // LAYERS, values[held], signs))
        items = np.concatenate([np.array(part, np.int64) for part in parts], axis=1)
        items = items[:, np.lexsort(items[:3])]
        firsts = np.flatnonzero(np.diff(items[:3], prepend=-1).any(axis=0))
        sizes = np.add.reduceat(items[3], firsts)
        self.tables, self.columns, self.values = items[:3, firsts[sizes != 0]]
        self.sizes = sizes[sizes != 0]
