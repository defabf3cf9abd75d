"""New values for a model's tables: an entry of the change stream or journal, or an export's page.

Values are absolute, so a sequence of `Changes` is read by letting later ones overwrite earlier.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import TypeVar, cast

import msgspec
import numpy as np
from msgspec import Struct

from stream_nb.counts import Entries
from stream_nb.kernels.streams import NAME_END
from stream_nb.kernels.types import Ints
from stream_nb.store.schema import SIGNED, holds_counts

K = TypeVar("K")
V = TypeVar("V")

LARGEST_COUNT = 10**18
PAGE_BYTES, PAGE_ENTRIES = 1_000_000, 10_000
_END = bytes([NAME_END])
_integers = msgspec.json.Decoder(list[int])


class Changes(Struct, kw_only=True):
    meta: dict[str, str | None] = {}  # None deletes, here and in `tables`
    counts: Entries | None = None  # 0 deletes
    cleared: list[str] = []  # tables that are emptied first
    tables: dict[str, dict[bytes, bytes | None]] = {}

    def encode(self) -> bytes:
        counts = _PackedCounts.of(self.counts) if self.counts else None
        return msgspec.msgpack.encode(_Packed(self.meta, counts, self.cleared, self.tables))

    @staticmethod
    def decode(packed: bytes) -> "Changes":
        """Raise `ValueError` for anything that `encode` could not have given."""
        meta, counts, cleared, tables = msgspec.structs.astuple(_packed.decode(packed))
        entries = counts.entries() if counts else None
        return Changes(meta=meta, counts=entries, cleared=cleared, tables=tables)


class _PackedCounts(Struct, array_like=True):
    keys: list[str]
    sizes: list[int]
    names: bytes
    width: int  # of a value, in bytes
    values: bytes

    @staticmethod
    def of(entries: Entries) -> "_PackedCounts":
        bits = int(np.abs(entries.values).max(initial=0)).bit_length()
        width = next(width for width in (1, 2, 4, 8) if bits < 8 * width)
        sizes, values = np.diff(entries.ends, prepend=0), entries.values.astype(f"<i{width}")
        return _PackedCounts(entries.keys, sizes.tolist(), entries.names, width, values.tobytes())

    def entries(self) -> Entries:
        if self.width not in (1, 2, 4, 8) or min(self.sizes, default=0) < 0:
            raise ValueError("some counts are garbled")
        values = np.frombuffer(self.values, f"<i{self.width}").astype(np.int64)
        if len(self.keys) != len(self.sizes) or sum(self.sizes) != len(values):
            raise ValueError("some counts are garbled")
        return _checked(self.keys, self.sizes, self.names, values)


class _Packed(Struct, array_like=True):
    meta: dict[str, str | None]
    counts: _PackedCounts | None
    cleared: list[str]
    tables: dict[str, dict[bytes, bytes | None]]


_packed = msgspec.msgpack.Decoder(_Packed)


def parse_counts(tables: Mapping[str, tuple[Sequence[bytes], Sequence[bytes]]]) -> Entries:
    """Read each table's names and values, as Redis spells them.

    A `ValueError` starts with the name of the table that is at fault.
    """
    try:
        return _parsed(tables)
    except (ValueError, OverflowError):
        raise ValueError(next(_faults(tables))) from None


def sums(entries: Entries, values: Ints) -> list[int]:
    """Add up, for each of the entries' tables, values that lie as its own do."""
    running = np.concatenate([[0], np.cumsum(values, dtype=np.int64)])
    return list(np.diff(running[entries.ends], prepend=0).tolist())


def merge(held: dict[K, V], changed: Mapping[K, V | None]) -> None:
    held.update(cast("Mapping[K, V]", changed))
    if None in changed.values():
        for name in [name for name, value in changed.items() if value is None]:
            del held[name]


def paged(entries: Iterable[tuple[bytes, bytes]]) -> Iterator[dict[bytes, bytes]]:
    page, size = {}, 0
    for name, value in entries:
        page[name] = value
        size += len(name) + len(value)
        if size >= PAGE_BYTES or len(page) >= PAGE_ENTRIES:
            yield page
            page, size = {}, 0
    if page:
        yield page


def _parsed(tables: Mapping[str, tuple[Sequence[bytes], Sequence[bytes]]]) -> Entries:
    sizes = [len(names) for names, _ in tables.values()]
    names = _END.join(chain(*(names for names, _ in tables.values()), [b""]))
    spelled = b",".join(chain(*(values for _, values in tables.values())))
    values = np.array(_integers.decode(b"[%b]" % spelled), np.int64)
    if len(values) != sum(sizes):
        raise ValueError("a value is empty, or holds a comma")
    return _checked(list(tables), sizes, names, values)


def _checked(keys: list[str], sizes: list[int], names: bytes, values: Ints) -> Entries:
    if not all(map(holds_counts, keys)):
        raise ValueError("some counts are in a table that is not for counts")
    if names.count(_END) != len(values) or names[-1:] not in (_END, b"") or not _is_text(names):
        raise ValueError("a name is not UTF-8")
    least = np.repeat([-LARGEST_COUNT * key.startswith(SIGNED) for key in keys], sizes)
    if (values < least).any() or values.max(initial=0) > LARGEST_COUNT:
        raise ValueError("a count is out of range")
    return Entries(keys, np.array(list(accumulate(sizes)), np.int64), names, values)


def _is_text(names: bytes) -> bool:
    try:
        names.replace(_END, b" ").decode()
    except UnicodeDecodeError:
        return False
    return True


def _faults(tables: Mapping[str, tuple[Sequence[bytes], Sequence[bytes]]]) -> Iterator[str]:
    for table, (names, values) in tables.items():
        for name, value in zip(names, values, strict=True):
            try:
                _parsed({table: ([name], [value])})
            except (ValueError, OverflowError):
                if _END in name or not _is_text(name):
                    yield f"{table} holds bytes that are not UTF-8"
                quoted = msgspec.json.encode(name.decode()).decode()
                yield f"{table} holds something other than a count under {quoted}"
