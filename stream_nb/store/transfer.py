"""Counts that are on their way to other classes, since some were merged, renamed or retired."""

import numpy as np
from msgspec import Struct

from stream_nb.counts import Delta
from stream_nb.kernels.matrix import LAYERS
from stream_nb.kernels.types import Ints
from stream_nb.model.tables import Tables

NOWHERE = -1  # in place of a column
CELLS_AT_ONCE = 500_000


class Sweep(Struct, frozen=True):
    """A pass over the logs for the entries of one scope, which has retired classes or is erased."""

    scope: int  # its hash
    erases: bool
    ledger: int = 0  # the positions that it has reached
    file_rows: int = 0
    window: int = 0

    @property
    def mark(self) -> int:
        return self.scope & 0xFFFFFFFF


class Transfer(Struct, frozen=True, omit_defaults=True):
    """While `meta` holds one, writers do nothing but carry it on: see `learning.transfer`."""

    classes: dict[str, str]  # old name to new, or to "" for a retired class
    branch: tuple[int, str] = (-1, "")  # the last one of the window that is done
    sweep: Sweep | None = None

    def columns(self, tables: Tables, cells: Delta) -> Ints:
        """Give the column in which each cell ends up."""
        moving = {old: new for old, new in self.classes.items() if old in tables.columns}
        tables.columns_of(list(filter(None, moving.values())))
        ends = np.arange(len(tables.columns) * LAYERS, dtype=np.int32).reshape(-1, LAYERS)
        for old, new in moving.items():
            ends[tables.columns[old]] = ends[tables.columns[new]] if new else NOWHERE
        return ends.take(cells.columns)

    def delta(self, tables: Tables, cells: Delta) -> Delta:
        """Give the change that takes some cells where they end up."""
        leaving = cells.only(self.columns(tables, cells) != cells.columns)
        ends = self.columns(tables, leaving)
        return Delta(leaving.rows, ends, leaving.amounts).only(ends != NOWHERE) - leaving

    def rows(self, tables: Tables) -> Ints:
        """Find the rows that have cells to move, which takes a pass over the model."""
        found = [np.zeros(0, np.int32)]
        for cells in tables.pieces(np.arange(len(tables.vocabulary)), CELLS_AT_ONCE):
            found.append(np.unique(cells.rows[self.columns(tables, cells) != cells.columns]))
        return np.concatenate(found)

    def finish_in(self, tables: Tables) -> None:
        """Move all that is left, in memory only."""
        for cells in tables.pieces(np.arange(len(tables.vocabulary)), CELLS_AT_ONCE):
            tables.add(self.delta(tables, cells))
