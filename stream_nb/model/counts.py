"""A sparse table of features by classes that is cheap both to read and to change."""

import numpy as np
from scipy.sparse import csr_array

from stream_nb.arrays import Ints, Mask, Sparse, with_room
from stream_nb.fields.numbering import Features
from stream_nb.model.vocabulary import Vocabulary

SLACK = 1024


class Counts:
    """Integers by feature and class. A look-up or an update costs what it touches.

    The cells of a row lie together in two long arrays. A row that grows moves to their end, and
    the arrays and the vocabulary are packed again when half of either is waste. Row 0 is always
    empty, and stands for every unknown feature.
    """

    def __init__(self, *, signed: bool = False) -> None:
        self.size = 0  # cells that are not zero
        self.totals: Ints = np.zeros(0, np.int64)  # by class
        self._signed = signed
        self._vocabulary, self._features = Vocabulary(), 0
        self._start: Ints = np.zeros(1, np.int64)
        self._length: Ints = np.zeros(1, np.int64)
        self._columns: Ints = np.zeros(0, np.int32)
        self._values: Ints = np.zeros(0, np.int64)
        self._next_cell = 0
        self._histogram: Sparse = None

    def __len__(self) -> int:
        """Count the distinct features."""
        return self._features

    def widen(self, classes: int) -> None:
        self.totals = np.pad(self.totals, (0, classes - len(self.totals)))
        self._histogram = None

    def narrow(self, kept: Mask) -> None:
        """Drop the other columns, which must be empty. Those that are kept stay in order."""
        place = np.maximum(np.cumsum(kept, dtype=np.int32) - 1, 0)
        self._columns[: self._next_cell] = place[self._columns[: self._next_cell]]
        self.totals, self._histogram = self.totals[kept], None

    def occupied(self) -> Mask:
        """Tell which columns hold a cell. Signed cells can cancel, so those take a whole pass."""
        if not self._signed:
            return np.asarray(self.totals > 0)
        return np.bincount(self.everything()[1].indices, minlength=len(self.totals)) > 0

    def take(self, features: Features) -> Sparse:
        """Give these features' rows."""
        return self._gather(self._vocabulary.find(features))

    def everything(self) -> tuple[Features, Sparse]:
        """Give every feature, oldest first, and its row."""
        rows = np.flatnonzero(self._length)
        return self._vocabulary.features(rows), self._gather(rows)

    def histogram(self) -> Sparse:
        """Give, by class and then by value, how many cells hold it. Updates keep it current."""
        if self._histogram is None:
            self._histogram = self._tally(self.everything()[1])
        return self._histogram

    def update(self, features: Features, change: Sparse, *, replace: bool) -> None:
        """Add `change` to these features' rows, or with `replace` set the cells that it holds."""
        rows = self._vocabulary.find(features)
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
        if self._next_cell > 2 * self.size + SLACK or self._vocabulary.end > 2 * len(self) + SLACK:
            self._pack()

    def _gather(self, rows: Ints) -> Sparse:
        edges = np.zeros(len(rows) + 1, np.int64)
        np.cumsum(self._length[rows], out=edges[1:])
        cells = _cells(self._start[rows], edges)
        shape = (len(rows), len(self.totals))
        return csr_array((self._values[cells], self._columns[cells], edges), shape)

    def _store(self, features: Features, rows: Ints, matrix: Sparse) -> None:
        length = np.diff(matrix.indptr)
        is_new = (rows == 0) & (length > 0)
        if is_new.any():
            rows[is_new] = self._vocabulary.add(features.only(is_new))
        self._start = with_room(self._start, self._vocabulary.end)
        self._length = with_room(self._length, self._vocabulary.end)
        self._features += int(np.count_nonzero(length) - np.count_nonzero(self._length[rows]))

        grown = length > self._length[rows]
        self._start[rows[grown]] = self._next_cell + np.cumsum(length[grown]) - length[grown]
        self._length[rows] = length
        self._next_cell += int(length[grown].sum())
        self._columns = with_room(self._columns, self._next_cell)
        self._values = with_room(self._values, self._next_cell)
        cells = _cells(self._start[rows], matrix.indptr)
        self._columns[cells], self._values[cells] = matrix.indices, matrix.data

    def _pack(self) -> None:
        features, matrix = self.everything()
        if len(features) + 1 < self._vocabulary.end:
            self._vocabulary = Vocabulary()
            self._vocabulary.add(features.only(np.arange(len(features))))
        self._start = np.concatenate([[0], matrix.indptr[:-1]])
        self._length = np.concatenate([[0], np.diff(matrix.indptr)])
        self._columns, self._values = matrix.indices.astype(np.int32), matrix.data
        self._next_cell = matrix.nnz

    def _tally(self, matrix: Sparse) -> Sparse:
        ones = np.ones(matrix.nnz, np.int64)
        return csr_array((ones, (matrix.indices, matrix.data)), (len(self.totals), 2**53))


def _cells(starts: Ints, edges: Ints) -> Ints:
    """List the places of rows that begin at `starts` and are as long as the gaps in `edges`."""
    places: Ints = np.repeat(starts - edges[:-1], edges[1:] - edges[:-1]) + np.arange(edges[-1])
    return places
