"""What a variant is given, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_nb.arrays import Floats, Ints, Mask, Sparse, row_of_each_cell
from stream_nb.model.counting import with_values
from stream_nb.model.counts import Counts


@dataclass
class Block:
    """The rows of one table for the features in a batch.

    In the variants' formulas, n[f,c] is a count, n[f] its sum over classes, T[c] its sum over
    all V features, and D[c] the events of class c. `n`, `f` and `c` list the cells that are not
    zero, so no formula costs more than they do.
    """

    table: Counts
    rows: Sparse  # features × classes
    is_pair: Mask
    D: Floats
    weights: "Block | None" = None

    @cached_property
    def n(self) -> Floats:
        return np.asarray(self.rows.data, float)

    @cached_property
    def f(self) -> Ints:
        return row_of_each_cell(self.rows)

    @property
    def c(self) -> Ints:
        return np.asarray(self.rows.indices)

    @cached_property
    def n_f(self) -> Floats:
        return self.sum_by_feature(self.n)

    @cached_property
    def T(self) -> Floats:
        return self.table.totals.astype(float)

    @property
    def V(self) -> int:
        return max(len(self.table), 1)

    def sum_by_feature(self, cells: Floats) -> Floats:
        return np.asarray(np.bincount(self.f, cells, self.rows.shape[0]), float)

    def matrix(self, cells: Floats) -> Sparse:
        return with_values(self.rows, cells)


class Terms(NamedTuple):
    """One use of a known feature f adds `weight[f] · (cells[f,c] + per_class[c])` to class c.

    `cells` is zero where the count is, which keeps scoring sparse. A term that is the same for
    every class is left out, since normalising cancels it.
    """

    cells: Sparse
    per_class: Floats
    weight: Floats | float = 1.0
    per_event: Floats | None = None  # added once, by class, to an event that has the field
