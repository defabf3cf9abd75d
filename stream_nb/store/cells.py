"""The model's own tables by name, as a write carries them."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from stream_nb.counts import CLASSES, Entries
from stream_nb.model.tables import Tables

PER_FEATURE = ("counts:", "weights:", "gradients:")
MODEL_TABLES = (CLASSES, "fields:", "moments:", *PER_FEATURE)

Cells = dict[str, dict[str, int]]
"""Integers by table, then by name."""


class Delta(Struct):
    """Amounts to add."""

    cells: Cells = {}

    def add(self, table: str, amounts: Mapping[str, int]) -> None:
        sums = self.cells.setdefault(table, {})
        for name, amount in amounts.items():
            sums[name] = sums.get(name, 0) + amount

    def tables(self) -> Iterator[tuple[str, list[str], list[int]]]:
        for table, cells in self.cells.items():
            if cells:
                yield table, list(cells), list(cells.values())

    def flat(self) -> Cells:
        return {table: cells for table, cells in self.cells.items() if cells}


def apply(tables: Tables, cells: Cells, *, replace: bool) -> None:
    if own := {key: values for key, values in cells.items() if tables.holds(key)}:
        tables.add(tables.delta(Entries.of(own)), replace=replace)
        tables.compact()


def values_in(tables: Tables, table: str, names: Sequence[str]) -> list[int]:
    distinct = dict.fromkeys(names, 0)
    if tables.holds(table):
        values = tables.before(tables.delta(Entries.of({table: distinct})))
        distinct = dict(zip(distinct, values.tolist(), strict=True))
    return [distinct[name] for name in names]
