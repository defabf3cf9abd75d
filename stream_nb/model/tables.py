"""Everything that a model knows, in memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
from scipy.sparse import csr_array

from stream_nb.arrays import Floats
from stream_nb.fields.numbering import Features
from stream_nb.model import names
from stream_nb.model.counts import Counts
from stream_nb.model.delta import Cells, Delta, Grid
from stream_nb.model.moments import Moments
from stream_nb.spec import Field, Spec

SPARE_COLUMNS, SPARE_SHARE = 8, 0.25  # Empty columns stay until they exceed both.


class Tables:
    """The additive tables of one model. Each class has a column, the same in every table.

    `columns` is in column order. Any update may renumber it, to drop classes that hold nothing.
    """

    def __init__(self, spec: Spec) -> None:
        self.columns: dict[str, int] = {}
        self.families: dict[str, Counts] = {}  # the tables with a row for each feature
        self.plain: Cells = {}  # the small ones
        self._moments: dict[str, Moments] = {}
        for name, field in spec.fields.items():
            for kind in _kinds(spec, field):
                signed = kind == "weights" and spec.traits.descends
                self.families[names.family(kind, name)] = Counts(signed=signed)

    @property
    def classes(self) -> Mapping[str, int]:
        """The number of events learned, by class."""
        return self.plain.get(names.CLASSES, {})

    @property
    def size(self) -> int:
        """The number of stored counts, which the budget limits."""
        return sum(counts.size for counts in self.families.values())

    def families_of(self, field: str) -> dict[str, Counts]:
        """Give a field's tables that have a row for each feature, its counts first."""
        families = (names.family(kind.rstrip(":"), field) for kind in names.PER_FEATURE)
        return {family: self.families[family] for family in families if family in self.families}

    def events_with(self, field: str) -> Floats:
        """Count, by column, the events that had this field."""
        events = self.plain.get(names.family("fields", field), {})
        return np.array([events.get(label, 0) for label in self.columns], float)

    def moments(self, field: str, label: str) -> Moments:
        table = f"{names.family('moments', field)}:{label}"
        if table not in self._moments:
            self._moments[table] = Moments.of(self.plain.get(table, {}))
        return self._moments[table]

    def add(self, delta: Delta) -> None:
        for family, grid in delta.grids.items():
            self._update_family(family, grid, replace=False)
        self._update(delta.cells, replace=False)

    def assign(self, cells: Cells) -> None:
        self._update(cells, replace=True)

    def get(self, table: str, wanted: Sequence[str]) -> list[int]:
        if not table.startswith(names.PER_FEATURE):
            return [self.plain.get(table, {}).get(name, 0) for name in wanted]
        family, label = names.split(table)
        if label not in self.columns:
            return [0] * len(wanted)
        column = self.families[family].take(Features.named(wanted))[:, [self.columns[label]]]
        return list(column.toarray().ravel().tolist())

    def names(self) -> set[str]:
        """Name every table that holds something."""
        return set(self.plain) | {
            f"{family}:{label}"
            for family, counts in self.families.items()
            for label, column in self.columns.items()
            if counts.totals[column]
        }

    def flat(self) -> Cells:
        grids = {}
        for family, counts in self.families.items():
            features, matrix = counts.everything()
            grids[family] = Grid(features, list(self.columns), matrix)
        return Delta(grids, self.plain).flat()

    def _update(self, cells: Cells, *, replace: bool) -> None:
        families: dict[str, Cells] = defaultdict(dict)
        for table, values in cells.items():
            if table.startswith(names.PER_FEATURE):
                family, label = names.split(table)
                families[family][label] = values
            elif table.startswith(names.MODEL_TABLES):
                self._update_plain(table, values, replace=replace)
        for family, tables in families.items():
            self._update_family(family, Grid.of(tables), replace=replace)
        self._drop_empty_columns()

    def _update_plain(self, table: str, values: Mapping[str, int], *, replace: bool) -> None:
        if table == names.CLASSES:
            self._make_columns(list(values))
        held = self.plain.setdefault(table, {})
        for name, value in values.items():
            held[name] = value if replace else held.get(name, 0) + value
            if held[name] <= 0:
                del held[name]
        if not held:
            del self.plain[table]
        self._moments.pop(table, None)

    def _update_family(self, family: str, grid: Grid, *, replace: bool) -> None:
        self._make_columns(grid.classes)
        columns = np.array([self.columns[label] for label in grid.classes], np.int64)
        values, shape = grid.values, (len(grid.features), len(self.columns))
        change = csr_array((values.data.copy(), columns[values.indices], values.indptr), shape)
        change.sort_indices()
        self.families[family].update(grid.features, change, replace=replace)

    def _make_columns(self, labels: Sequence[str]) -> None:
        if new := [label for label in labels if label not in self.columns]:
            for label in new:
                self.columns[label] = len(self.columns)
            for counts in self.families.values():
                counts.widen(len(self.columns))

    def _drop_empty_columns(self) -> None:
        """Renumbering takes a pass over every cell, so wait until there are many to drop."""
        spare = max(SPARE_COLUMNS, SPARE_SHARE * len(self.classes))
        if len(self.columns) - len(self.classes) <= spare:
            return
        families = self.families.values()
        kept = np.array([label in self.classes for label in self.columns])
        for counts in families:
            kept |= counts.totals != 0
        if np.count_nonzero(~kept) <= spare:
            return
        for counts in families:
            kept |= counts.occupied()
        for counts in families:
            counts.narrow(kept)
        self.columns = {label: n for n, label in enumerate(compress(self.columns, kept))}


def _kinds(spec: Spec, field: Field) -> Sequence[str]:
    if field.type not in ("text", "tokens"):
        return [] if field.type == "number" else ["counts"]
    return spec.traits.tables
