"""A record as a transport carries it, and a batch of them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from typing import Any, overload

from msgspec import Struct

Headers = Sequence[tuple[str, bytes | None]]


class Record(Struct, gc=False):
    """One undecoded event. In a file, `topic` is the file's name and `offset` the line."""

    topic: str
    partition: int
    offset: int
    timestamp: int  # milliseconds since 1970
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    leader_epoch: int | None = None


class Records(Sequence[Record]):
    """A batch, to be read by record or by column. Each column is made once, when it is asked for.

    A client's own subclass reads columns straight from its messages, and so spares a worker that
    needs nothing else the making of each `Record`.
    """

    def __init__(self, rows: Sequence[Record]) -> None:
        self._rows = rows

    @cached_property
    def topics(self) -> list[str]:
        return self._column("topic")

    @cached_property
    def partitions(self) -> list[int]:
        return self._column("partition")

    @cached_property
    def offsets(self) -> list[int]:
        return self._column("offset")

    @cached_property
    def timestamps(self) -> list[int]:
        return self._column("timestamp")

    @cached_property
    def keys(self) -> list[bytes | None]:
        return self._column("key")

    @cached_property
    def values(self) -> list[bytes | None]:
        return self._column("value")

    @cached_property
    def headers(self) -> list[Headers | None]:
        """Empty or None for a record that has none."""
        return self._column("headers")

    @cached_property
    def size(self) -> int:
        """The bytes of all the values."""
        return sum(map(len, filter(None, self.values)))

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Record]:
        return iter(self._rows)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> "Records": ...
    def __getitem__(self, index: int | slice) -> "Record | Records":
        if not isinstance(index, slice):
            return self._row(index)
        is_whole = index.indices(len(self)) == (0, len(self), 1)
        return self if is_whole else self._part(index)

    def _column(self, field: str) -> list[Any]:
        return list(map(attrgetter(field), self._rows))

    def _row(self, index: int) -> Record:
        return self._rows[index]

    def _part(self, indexes: slice) -> "Records":
        return Records(self._rows[indexes])


class Alike(Sequence[dict[str, Any]]):
    """Decoded events that all have the same keys, and nothing nested, held by column.

    A dictionary is made only for whoever asks for one.
    """

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rows = zip(*self.columns.values(), strict=True)
        return map(dict, map(zip, repeat(self.columns), rows))

    def __getitem__(self, index: Any) -> Any:
        cells = {key: column[index] for key, column in self.columns.items()}
        return Alike(cells) if isinstance(index, slice) else cells


def by_column(records: Sequence[Record]) -> Records:
    return records if isinstance(records, Records) else Records(records)
