"""The features of all a model's tables, in arrays that grow as they fill."""

import secrets
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any, TypeVar

import numpy as np

from stream_nb.counts.delta import names_in, stream_of
from stream_nb.counts.table import END, START, Table
from stream_nb.kernels import bags, vocabulary
from stream_nb.kernels.streams import PADDING, padded
from stream_nb.kernels.types import Bytes, Ints, Mask
from stream_nb.kernels.vocabulary import FEATURE, LETTERS, REFUSED, ROWS, SLOT, TABLE, Index

T = TypeVar("T")

FIRST_ROWS = 1024
CACHE_LINE = 64  # bytes
BYTES_FOR_A_ROW = 5  # A stream seldom has a new feature for fewer bytes than these.
MOST_EXPECTED = 250_000  # new rows in a small model. A table's long stream has very few.
_NO_FEATURES = (
    np.zeros(1, np.int64),
    np.zeros(0, np.int32),
    np.zeros(0, np.int64),
    np.zeros(0, bool),
)


class Vocabulary:
    """The first rows never move: the one of each table that is `by_class`, and `<s>` and `</s>`.

    `presence` gives, for each table that stands for its field, the table of that field's events.
    """

    def __init__(self, tables: Sequence[Table], presence: dict[int, int]) -> None:
        described = np.zeros(len(tables), TABLE)
        described["salt"] = [_salt(table) for table in tables]
        described["occurrences"] = [table.occurrences for table in tables]
        features = np.zeros(FIRST_ROWS, FEATURE)
        self.index = Index(
            np.zeros(2 * FIRST_ROWS, SLOT),
            features,
            np.zeros(16 * FIRST_ROWS, np.uint8),
            described,
            np.zeros(FIRST_ROWS, np.int32),
            np.array([1, 0, 0, secrets.randbits(62)]),
        )
        by_class = [t for t in reversed(range(len(tables))) if tables[t].by_class]
        self.row_of_events = dict(zip(by_class, self._reserve([""], by_class), strict=True))
        for table, events in presence.items():
            described["presence"][table] = self.row_of_events[events]
        paired = [t for t, table in enumerate(tables) if table.pairs]
        described["opening"][paired] = self._reserve([START, END], paired)[::2]
        self.reserved = len(self)

    def __len__(self) -> int:
        return int(self.index.state[ROWS])

    @property
    def capacity(self) -> int:
        return len(self.index.features)

    def bag(
        self, stream: Bytes, tables: int, events: int, learn: bool
    ) -> tuple[Ints, Ints, Ints, Mask]:
        if not tables:
            return _NO_FEATURES
        if not learn:
            return bags.bag_of(self.index, stream, tables, events, False)
        return self._with_room(bags.bag_of, stream, tables, events)

    def rows(self, stream: Bytes, values: int, tables: Ints, learn: bool) -> Ints:
        """Give the row of each name in a stream, in the table given for it."""
        if not learn:
            return vocabulary.find_names(self.index, stream, values, tables, False)
        return self._with_room(vocabulary.find_names, stream, values, tables)

    def scoped(self, bases: Ints, scopes: Ints, learn: bool) -> Ints:
        """Give the row of each feature in the scope given for it."""
        wanted = np.asarray(bases, np.int32), np.asarray(scopes, np.int32)
        if not learn:
            return vocabulary.find_scoped(self.index, *wanted, False)
        return self._until_it_fits(vocabulary.find_scoped, *wanted)

    def scopes_of(self, rows: Ints | slice) -> Ints:
        return np.asarray(np.maximum(-self.index.features["previous_or_scope"][rows], 0))

    def tables_of(self, rows: Ints) -> Ints:
        return np.asarray(self.index.features["table"][rows])

    def stream(self, rows: Ints) -> bytes:
        rows = np.ascontiguousarray(rows, np.int32)
        return vocabulary.spell(self.index.features, self.index.letters, rows).tobytes()

    def names(self, rows: Ints) -> list[str]:
        return names_in(self.stream(rows))

    def keep(self, kept: Mask) -> None:
        """Drop the other rows. `kept` gains those that must stay all the same."""
        kept[: self.reserved] = True
        vocabulary.keep(self.index, kept)
        self.resize(min(self.capacity, max(2 * len(self), FIRST_ROWS)))

    def expect(self, rows: int) -> None:
        """Make room for about so many at once, which spares growing step by step."""
        if rows > self.capacity:
            self.resize(rows + rows // 4)

    def resize(self, capacity: int) -> None:
        self.index = self.index._replace(slots=None, seen=np.zeros(capacity, np.int32))
        features = resized(self.index.features, len(self), capacity)
        self.index = self.index._replace(
            features=features
        )  # One copy at a time keeps the peak low.
        self.index = self.index._replace(slots=np.zeros(2 * capacity, SLOT))
        vocabulary.reindex(self.index)

    def _with_room(self, find: Callable[..., T], stream: Bytes, *arguments: Any) -> T:
        rows, used = self.index.state.item(ROWS), self.index.state.item(LETTERS)
        if (needed := used + len(stream) + len(PADDING)) > len(self.index.letters):
            letters = resized(self.index.letters, used, needed * 3 // 2)
            self.index = self.index._replace(letters=letters)
        likely = rows + min(len(stream) // BYTES_FOR_A_ROW, max(rows, MOST_EXPECTED))
        if likely > self.capacity:
            self.resize(max(likely, self.capacity * 3 // 2))
        return self._until_it_fits(find, stream, *arguments)

    def _until_it_fits(self, find: Callable[..., T], *arguments: Any) -> T:
        """Run a kernel that adds features, again with more room for as long as some do not fit."""
        state = self.index.state
        while True:
            found = find(self.index, *arguments, True)
            if not state[REFUSED]:
                return found
            self.resize(self.capacity + max(self.capacity // 2, int(state[REFUSED]) // 2))
            state[REFUSED] = 0

    def _reserve(self, names: list[str], tables: list[int]) -> list[int]:
        owners = np.repeat(np.array(tables, np.int32), len(names))
        rows: list[int] = self.rows(
            padded(stream_of(names * len(tables))), 0, owners, True
        ).tolist()
        return rows


def resized(array: Any, used: int, size: int) -> Any:
    """Copy what is in use to an array of another size. Its zeros take no memory until written.

    It starts on a cache line, so that one prefetch brings the whole of a record of that size.
    """
    room = np.zeros(size * array.itemsize + CACHE_LINE, np.uint8)
    copy = np.ndarray(size, array.dtype, room, -room.ctypes.data % CACHE_LINE)
    copy[:used].view(np.uint8)[:] = array[:used].view(np.uint8)  # Records copy slowly, by field.
    return copy


def _salt(table: Table) -> int:
    return int.from_bytes(blake2b(table.prefix().encode(), digest_size=8).digest())
