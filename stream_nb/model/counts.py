"""A sparse table of features by classes that is cheap both to read and to change."""

from collections.abc import Sequence
from itertools import compress, repeat

import numpy as np
from scipy.sparse import csr_array

from stream_nb.arrays import Ints, Sparse


class Counts:
    """Integers by feature and class. A look-up or an update costs what it touches.

    The cells of a row lie together in two long arrays. A row that grows moves to their end, and
    the arrays are packed again when half of them is waste. Row 0 is always empty, and stands for
    every unknown feature.
    """

    def __init__(self, *, signed: bool = False) -> None:
        self.size = 0  # cells that are not zero
        self.totals: Ints = np.zeros(0, np.int64)  # by class
        self._signed = signed
        self._rows: dict[str, int] = {}
        self._start: Ints = np.zeros(1, np.int64)
        self._length: Ints = np.zeros(1, np.int64)
        self._columns: Ints = np.zeros(0, np.int32)
        self._values: Ints = np.zeros(0, np.int64)
        self._next_row, self._next_cell = 1, 0
        self._histogram: Sparse = None

    def __len__(self) -> int:
        """Count the distinct features."""
        return len(self._rows)

    def widen(self, classes: int) -> None:
        self.totals = np.pad(self.totals, (0, classes - len(self.totals)))
        self._histogram = None

    def take(self, features: Sequence[str]) -> Sparse:
        """Give these features' rows."""
        return self._gather(self._find(features))

    def everything(self) -> tuple[list[str], Sparse]:
        """Give every feature, oldest first, and its row."""
        return list(self._rows), self._gather(np.fromiter(self._rows.values(), np.int64))

    def histogram(self) -> Sparse:
        """Give, by class and then by value, how many cells hold it. Updates keep it current."""
        if self._histogram is None:
            self._histogram = self._tally(self.everything()[1])
        return self._histogram

    def update(self, features: Sequence[str], change: Sparse, *, replace: bool) -> None:
        """Add `change` to these features' rows, or with `replace` set the cells that it holds."""
        rows = self._find(features)
        kept = old = self._gather(rows)
        if replace:
            held = csr_array(
                (np.ones(change.nnz, np.int64), change.indices, change.indptr), old.shape
            )
            kept = old - old.multiply(held)
        new = kept + change
        if not self._signed and new.nnz and new.data.min() < 0:
            new = new.maximum(0)
        self.size += new.nnz - old.nnz
        self.totals += new.sum(axis=0) - old.sum(axis=0)
        if self._histogram is not None:
            self._histogram += self._tally(new) - self._tally(old)
        self._store(features, rows, new)
        if self._next_cell > 2 * self.size + 1024:
            self._pack()

    def _find(self, features: Sequence[str]) -> Ints:
        return np.fromiter(map(self._rows.get, features, repeat(0)), np.int64, len(features))

    def _gather(self, rows: Ints) -> Sparse:
        edges = np.zeros(len(rows) + 1, np.int64)
        np.cumsum(self._length[rows], out=edges[1:])
        cells = _cells(self._start[rows], edges)
        shape = (len(rows), len(self.totals))
        return csr_array((self._values[cells], self._columns[cells], edges), shape)

    def _store(self, features: Sequence[str], rows: Ints, matrix: Sparse) -> None:
        length = np.diff(matrix.indptr)
        for gone in np.flatnonzero((rows > 0) & (length == 0)).tolist():
            del self._rows[features[gone]]
        is_new = (rows == 0) & (length > 0)
        fresh = range(self._next_row, self._next_row + int(is_new.sum()))
        self._rows.update(zip(compress(features, is_new.tolist()), fresh, strict=True))
        rows[is_new] = np.arange(fresh.start, fresh.stop)
        self._next_row = fresh.stop
        self._start, self._length = _room(self._start, fresh.stop), _room(self._length, fresh.stop)

        grown = length > self._length[rows]
        self._start[rows[grown]] = self._next_cell + np.cumsum(length[grown]) - length[grown]
        self._length[rows] = length
        self._next_cell += int(length[grown].sum())
        self._columns = _room(self._columns, self._next_cell)
        self._values = _room(self._values, self._next_cell)
        cells = _cells(self._start[rows], matrix.indptr)
        self._columns[cells], self._values[cells] = matrix.indices, matrix.data

    def _pack(self) -> None:
        features, matrix = self.everything()
        self._rows = dict(zip(features, range(1, len(features) + 1), strict=True))
        self._start = np.concatenate([[0], matrix.indptr[:-1]])
        self._length = np.concatenate([[0], np.diff(matrix.indptr)])
        self._columns, self._values = matrix.indices.astype(np.int32), matrix.data
        self._next_row, self._next_cell = len(features) + 1, matrix.nnz

    def _tally(self, matrix: Sparse) -> Sparse:
        ones = np.ones(matrix.nnz, np.int64)
        return csr_array((ones, (matrix.indices, matrix.data)), (len(self.totals), 2**53))


def _cells(starts: Ints, edges: Ints) -> Ints:
    """List the places of rows that begin at `starts` and are as long as the gaps in `edges`."""
    places: Ints = np.repeat(starts - edges[:-1], edges[1:] - edges[:-1]) + np.arange(edges[-1])
    return places


def _room(array: Ints, size: int) -> Ints:
    return array if size <= len(array) else np.pad(array, (0, size * 3 // 2 - len(array)))
