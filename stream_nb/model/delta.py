"""A change to additive tables."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from scipy.sparse import csr_array

from stream_nb.arrays import Sparse, numbered
from stream_nb.fields.numbering import Features

Cells = dict[str, dict[str, int]]
"""Integers by table, then by name."""


class Grid(NamedTuple):
    """The tables of one family, as a matrix."""

    features: Features
    classes: list[str]
    values: Sparse  # features × classes

    @classmethod
    def of(cls, tables: Mapping[str, Mapping[str, int]]) -> Self:
        """Build a grid from each class's values. Zeros stay in the matrix as explicit cells."""
        features, rows = numbered(chain.from_iterable(tables.values()))
        columns = np.repeat(np.arange(len(tables)), list(map(len, tables.values())))
        values = np.fromiter(chain.from_iterable(t.values() for t in tables.values()), np.int64)
        matrix = csr_array((values, (rows, columns)), shape=(len(features), len(tables)))
        return cls(Features.named(features), list(tables), matrix)

    def tables(self) -> Iterator[tuple[str, list[str], list[int]]]:
        """Yield each class that has cells, with their features and values."""
        by_class = self.values.tocsc()
        features = self.features.names()[by_class.indices].tolist()
        values, edges = by_class.data.tolist(), by_class.indptr.tolist()
        for label, start, end in zip(self.classes, edges, edges[1:], strict=False):
            if start < end:
                yield label, features[start:end], values[start:end]


class Delta(Struct):
    """Amounts to add. The bulk stays in matrices until something needs it by name."""

    grids: dict[str, Grid] = {}
    cells: Cells = {}

    def add(self, table: str, amounts: Mapping[str, int]) -> None:
        sums = self.cells.setdefault(table, {})
        for name, amount in amounts.items():
            sums[name] = sums.get(name, 0) + amount

    def tables(self) -> Iterator[tuple[str, list[str], list[int]]]:
        """Yield each table once, with its names and amounts. A table is in grids or in cells."""
        for family, grid in self.grids.items():
            for label, features, amounts in grid.tables():
                yield f"{family}:{label}", features, amounts
        for table, cells in self.cells.items():
            if cells:
                yield table, list(cells), list(cells.values())

    def flat(self) -> Cells:
        return {t: dict(zip(names, amounts, strict=True)) for t, names, amounts in self.tables()}
