"""All the tables of a model: one vocabulary, and one sparse matrix with a column for each class."""

import sys
from collections.abc import Mapping, Sequence
from itertools import compress, count

import numpy as np

from stream_nb.counts.delta import Delta
from stream_nb.counts.scopes import unqualified
from stream_nb.counts.table import Table
from stream_nb.counts.vocabulary import Vocabulary, resized
from stream_nb.kernels import matrix
from stream_nb.kernels.floods import NO_DISCOUNTS
from stream_nb.kernels.matrix import BAND, BANDS, COUNTS, FILLED, LAYERS, ROW, TOTAL, TURNS, Matrix
from stream_nb.kernels.types import Ints, Mask

SPARE_ROWS, SPARE_COLUMNS, SPARE_SHARE = 4096, 8, 0.25  # What is empty stays until past both.
_COLUMN = np.dtype([("label", object), ("name", object), ("scope", "i4")])  # `name` is unqualified


def run_starts(values: Ints) -> Ints:
    """Give the place of each value that differs from the one before it, and of the first."""
    is_start = np.ones(len(values), bool)
    is_start[1:] = values[1:] != values[:-1]
    return is_start.nonzero()[0]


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


class Counts:
    """Rows and columns keep their numbers until `compact`. The last table is that of the classes.

    Scores list the classes by name, so that ties fall the same everywhere, and after them any
    columns that have no events. `order` gives their columns, and `ranks` each column's place.

    If it `is_scoped`, classes are named as `counts.scopes` says, and each scope has a number from 1
    on. Its classes lie together in `order`, where `spans` gives their first place and their number.
    A rank is then within its scope, and -1 for a column with no events. Any other model is scope 0.
    """

    _classes: tuple[int, Ints | int, dict[str, int]]  # as last read: revision, events and table

    def __init__(
        self,
        tables: Sequence[Table],
        presence: dict[int, int],
        *,
        signed: bool,
        is_scoped: bool = False,
    ) -> None:
        self.tables, self.is_scoped = tables, is_scoped
        self.vocabulary = Vocabulary(tables, presence)
        self.matrix = Matrix(
            np.zeros(self.vocabulary.capacity, ROW),
            np.zeros(0, np.int32),
            np.zeros(0, np.int64),
            np.zeros((len(tables), LAYERS - 1, 2), TOTAL),
            np.zeros((1, len(tables)), np.int64),
            np.zeros(3, np.int64),
        )
        is_banded = np.array([not t.occurrences and len(t.kinds) == 1 for t in tables])
        self.banded = np.flatnonzero(is_banded)  # the tables in which floods can be found
        self.bands = np.zeros((len(self.banded), BANDS, 2), BAND)
        self._band_tables = np.where(is_banded, np.cumsum(is_banded) - 1, -1)
        self.is_calm: Mask = np.zeros(2, bool)  # by column: it was found to have no flood
        self.discounts = NO_DISCOUNTS  # by which counts are gathered; see `model.floods`
        self.columns: dict[str, int] = {}
        self.scopes: dict[str, int] = {}
        self._about = np.zeros(0, _COLUMN)
        self._by_name: Ints = np.zeros(0, np.int64)  # the columns
        self.revision = 0  # changes with any count
        self.numbering = 0  # changes when rows and columns do
        self.prunable: Mask = np.array([table.prunable for table in tables])
        self._signed = signed
        self._histogram: Histogram | None = None
        self._empty_rows = 0  # that the last compaction had to keep
        self._arrange()

    @property
    def classes(self) -> Mapping[str, int]:
        """The number of events learned, by class."""
        revision, old, classes = self._classes
        if revision != self.revision:
            columns = self.order[: len(self.labels)]
            events = self.matrix.totals["sum"][-1, COUNTS, columns]
            changed = np.flatnonzero(events != old)  # Among many classes, few are.
            labels = self._about["label"][columns[changed]].tolist()
            classes = classes | dict(zip(labels, events[changed].tolist(), strict=True))
            self._classes = self.revision, events, classes
        return classes

    @property
    def events(self) -> int:
        return int(self.matrix.totals["sum"][-1, COUNTS].sum())

    @property
    def widths(self) -> Ints:
        """The number of classes, by scope."""
        return self.spans[:, 1]

    @property
    def size(self) -> int:
        """The number of stored counts, which the budget limits."""
        return int(self.matrix.totals["cells"][self.prunable].sum())

    @property
    def features(self) -> int:
        return int(self.matrix.sizes[:, self.prunable].sum())

    @property
    def histogram(self) -> Histogram:
        """It takes a pass over the model the first time; updates then keep it current."""
        if self._histogram is None:
            self._histogram = Histogram()
            cells = self.cells(np.arange(len(self.vocabulary)))
            self._histogram.change(
                self.vocabulary.tables_of(cells.rows), cells.columns, 0, cells.amounts
            )
        return self._histogram

    def columns_of(self, labels: Sequence[str]) -> Ints:
        """Give each class's column, making those that are new."""
        columns = self.columns
        try:
            return np.array([columns[label] for label in labels], np.int32)
        except KeyError:
            self._add_columns([label for label in dict.fromkeys(labels) if label not in columns])
        if len(columns) > self.matrix.totals.shape[2]:
            self._keep_totals(np.arange(self.matrix.totals.shape[2]), 2 * len(columns))
        self._arrange()
        return self.columns_of(labels)

    def span_of(self, scope: str) -> slice:
        """Tell where a scope's classes are in `order`, `labels` and `own_names`."""
        first, width = self.spans[self.scopes.get(scope, 0)].tolist()
        return slice(first, first + width)

    def scoped(self, delta: Delta) -> Delta:
        """Move each cell of a delta from its feature's base to the row in its class's scope."""
        if self.is_scoped:
            scopes = self._about["scope"][delta.columns // LAYERS]
            delta.rows = self.vocabulary.scoped(delta.rows, scopes, True)
        return delta

    def before(self, delta: Delta) -> Ints:
        """Give the values that a delta's cells have now."""
        self.cover_rows()
        return matrix.look_up(self.matrix, delta.rows, delta.columns)

    def sums(self, delta: Delta, before: Ints) -> Ints:
        """Give the values that adding a delta to its cells' values would leave."""
        sums = before + delta.amounts
        is_signed = self._signed and delta.columns % LAYERS == matrix.WEIGHTS
        return np.where(is_signed, sums, np.maximum(sums, 0))

    def cells(self, rows: Ints) -> Delta:
        """Give all that some rows hold."""
        self.cover_rows()
        return Delta(*matrix.cells_of(self.matrix, np.ascontiguousarray(rows, np.int32)))

    def row_counts(self) -> Ints:
        self.cover_rows()
        return matrix.row_counts(self.matrix, len(self.vocabulary))

    def is_feature(self, delta: Delta) -> Mask:
        """Tell which of a delta's cells belong to features, which can be pruned."""
        return self.prunable[self.vocabulary.tables_of(delta.rows)]

    def add(self, delta: Delta, *, replace: bool = False) -> None:
        """Add the amounts, or set them. Only a variant's signed weights go below zero."""
        self.cover_rows()
        old = self.before(delta) if self._histogram else None
        self.update(delta, replace)
        self.revision += 1
        if self._histogram and old is not None:
            tables = self.vocabulary.tables_of(delta.rows)
            self._histogram.change(tables, delta.columns, old, self.before(delta))
        if self.matrix.state[TURNS] != self._turns:
            self._arrange()

    def update(self, delta: Delta, replace: bool = False) -> None:
        """Change only the matrix. Alone, that is for a change which is undone at once."""
        features, done, size = self.vocabulary.index.features, 0, len(delta.rows)
        change = features, delta.rows, delta.columns, delta.amounts, replace, self._signed
        bands, places, is_calm = self.bands, self._band_tables, self.is_calm
        while (done := matrix.update(self.matrix, bands, places, is_calm, *change, done)) < size:
            self._repack(np.ones(len(self.vocabulary), bool), more=2 * (size - done))

    def compact(self) -> None:
        """Drop empty rows and columns, once there are many. Bags and deltas are then void."""
        filled = self.matrix.state[FILLED]
        empty = len(self.vocabulary) - filled - self._empty_rows
        spare = max(SPARE_COLUMNS, SPARE_SHARE * len(self.labels))
        has_spare_rows = empty > max(SPARE_ROWS, SPARE_SHARE * filled)
        if not has_spare_rows and len(self.columns) - len(self.labels) <= spare:
            return
        used = self.matrix.totals["cells"][:, :, : len(self.columns)].any(axis=(0, 1))
        if not has_spare_rows and np.count_nonzero(~used) <= spare:
            return
        self.cover_rows()
        kept = self.matrix.rows["length"][: len(self.vocabulary)] > 0
        self.vocabulary.keep(kept)
        self._repack(kept, classes=np.cumsum(used) - 1)
        self._keep_totals(np.flatnonzero(used), max(len(self.columns), 2))
        self.columns = {label: n for n, label in enumerate(compress(self.columns, used))}
        self._about = self._about[used]
        self._by_name = (np.cumsum(used) - 1)[self._by_name[used[self._by_name]]]
        self._empty_rows, self._histogram = len(self.vocabulary) - filled, None
        self.numbering += 1
        self._arrange()

    def cover_rows(self) -> None:
        """Make the matrix as long as the vocabulary, which grows by itself."""
        rows, capacity = self.matrix.rows, len(self.vocabulary.index.features)
        if len(rows) < capacity:
            self.matrix = self.matrix._replace(rows=resized(rows, len(rows), capacity))

    def _add_columns(self, labels: list[str]) -> None:
        first, added = len(self.columns), np.zeros(len(labels), _COLUMN)
        self.columns.update(zip(labels, count(first)))
        added["label"] = added["name"] = labels
        if self.is_scoped:
            scopes, names = zip(*map(unqualified, labels), strict=True)
            added["name"] = list(map(sys.intern, names))
            added["scope"] = [self.scopes.setdefault(s, len(self.scopes) + 1) for s in scopes]
            if len(self.scopes) >= len(sizes := self.matrix.sizes):
                more = np.pad(sizes, ((0, len(self.scopes)), (0, 0)))
                self.matrix = self.matrix._replace(sizes=more)
        order = added["label"].argsort()
        places = self._about["label"].searchsorted(added["label"][order], sorter=self._by_name)
        self._by_name = np.insert(self._by_name, places, first + order)
        self._about = np.concatenate([self._about, added])

    def _arrange(self) -> None:
        is_live = self.matrix.totals["sum"][-1, COUNTS, self._by_name] > 0
        live = self._by_name[is_live]
        self.labels: list[str] = self._about["label"][live].tolist()
        self.own_names = self._about["name"][live]  # an array of those, as their scopes know them
        self.order = np.concatenate([live, self._by_name[~is_live]])
        self.ranks = np.full(len(self.order), -1)
        self.spans = np.zeros((len(self.scopes) + 1, 2), int)
        if self.is_scoped:
            scopes = self._about["scope"][live]
            firsts = run_starts(scopes)
            self.spans[scopes[firsts]] = np.transpose([firsts, np.diff(firsts, append=len(live))])
            self.ranks[live] = np.arange(len(live)) - self.spans[scopes, 0]
        else:
            self.ranks[self.order], self.spans[0, 1] = np.arange(len(self.order)), len(self.order)
        self._classes = -1, -1, {}
        self._turns = self.matrix.state[TURNS]
        self.revision += 1

    def _repack(self, kept: Mask, *, more: int = 0, classes: Ints | None = None) -> None:
        """Move the cells to new arrays, with room for as many again, and some more."""
        classes = np.arange(len(self.columns)) if classes is None else classes
        cells = int(self.matrix.totals["cells"].sum())
        size = cells * 5 // 2 + more + 2 * LAYERS * len(self.columns)
        columns, values = np.empty(size, np.int32), np.empty(size, np.int64)
        matrix.repack(self.matrix, kept, classes, columns, values)
        self.matrix = self.matrix._replace(columns=columns, values=values)

    def _keep_totals(self, columns: Ints, room: int) -> None:
        totals = np.zeros((*self.matrix.totals.shape[:2], room), TOTAL)
        totals[:, :, : len(columns)] = self.matrix.totals[:, :, columns]
        bands = np.zeros((len(self.bands), BANDS, room), BAND)
        for band in zip(*np.nonzero(self.bands["cells"].any(axis=2)), strict=True):
            bands[band][: len(columns)] = self.bands[band][columns]  # The others take no memory.
        self.matrix, self.bands = self.matrix._replace(totals=totals), bands
        self.is_calm = np.zeros(room, bool)
