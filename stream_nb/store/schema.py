"""How each kind of table is named, encoded, kept and replicated.

| Kind | Holds | Changed by | Followed through |
|---|---|---|---|
| `meta` | Text | `Commit.meta` | The change stream, so every replica has it |
| The counts | Whole numbers | `Commit.delta` | The change stream |
| A `Table` | What its codecs say | `Commit.put` | The journal, which only an export reads |
| `remembered` | Timestamped text | `Store.remember` | Nothing: it belongs to no version |
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import msgspec

from stream_nb.errors import StreamNBError

K = TypeVar("K")
V = TypeVar("V")

FORMAT = 2
META = "meta"
REMEMBERED = "remembered"
TOTALS = "totals"  # each table of counts -> its entries and their sum, as the last commit left them
COUNTS = ("classes", "fields:", "moments:", "counts:", "weights:", "gradients:")  # names start so
SIGNED = "weights:"  # Only these tables can hold a value below zero.


@dataclass(frozen=True)
class Codec(Generic[V]):
    """How a name or a value is spelled in the store. `decode` raises `ValueError`."""

    encode: Callable[[V], bytes]
    decode: Callable[[bytes], V]


def _natural(text: bytes) -> int:
    if not re.fullmatch(rb"0|[1-9][0-9]{0,18}", text):
        raise ValueError("not a whole number")
    return int(text)


TEXT = Codec[str](str.encode, bytes.decode)
BINARY = Codec[bytes](bytes, bytes)
NATURAL = Codec[int](b"%d".__mod__, _natural)


def as_json(kind: type[V]) -> Codec[V]:
    return Codec(msgspec.json.encode, msgspec.json.Decoder(kind).decode)


def as_msgpack(kind: type[V]) -> Codec[V]:
    return Codec(msgspec.msgpack.encode, msgspec.msgpack.Decoder(kind).decode)


@dataclass(frozen=True)
class Table(Generic[K, V]):
    """One hash, whose key is the model's prefix and `name`."""

    name: str
    names: Codec[K]
    values: Codec[V]

    def part(self, suffix: object) -> Self:
        """Give the table `<name>:<suffix>`, which is encoded as this one is."""
        return replace(self, name=f"{self.name}:{suffix}")

    def decoded(self, entries: Iterable[tuple[bytes, bytes | None]]) -> dict[K, V]:
        """Read stored entries, leaving out those with no value."""
        found, name_of, value_of = {}, self.names.decode, self.values.decode
        for name, value in entries:
            try:
                if value is not None:
                    found[name_of(name)] = value_of(value)
            except ValueError:
                raise damaged(self.name, name) from None
        return found


def damaged(table: str, name: bytes | None = None) -> StreamNBError:
    entry = "an entry" if name is None else f"the entry {name.decode(errors='replace')!r}"
    return StreamNBError(
        f"{entry} in the model's `{table}` table is damaged. "
        "Repair it, or restore a backup with `stream-nb import --overwrite`."
    )


OFFSETS = Table("offsets", TEXT, NATURAL)  # <topic>:<partition> -> the next offset to learn
TOPICS = Table("topics", TEXT, TEXT)  # topic -> the id that it had when its offsets were stored
DELETED_TOPICS = Table("deleted-topics", TEXT, TEXT)  # the id before it was recreated -> topic
WAITING = Table("waiting", TEXT, TEXT)  # <topic>:<partition>:<offset> -> a label with no event yet


def holds_counts(table: str) -> bool:
    return table.startswith(COUNTS)


def is_partition(position: str) -> bool:
    """Tell an entry of `OFFSETS` that is Kafka's from one that marks a place in a file or pipe."""
    return not position.startswith(("file:", "pipe:"))
