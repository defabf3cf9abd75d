"""Every table that a model stores, and how its names and values are spelled.

A *table* maps names to values, and in Redis it is one hash. docs/reference/layout.md lists them.

| Kind | Holds | Changed by | Followed through |
|---|---|---|---|
| `meta` | What `Meta` declares | `Commit.meta` | The change stream, so every replica has it |
| The counts | Whole numbers | `Commit.delta` | The change stream |
| A `StoredTable` | What its codecs say | `Commit.put` | The journal, which only an export reads |
| `remembered` | Timestamped text | `Store.remembered` | Nothing: it belongs to no version |

To store something new, declare a table here or an entry in `Meta`. Commits, exports, imports and
`drop` then carry it. `model.layout` names the tables of counts, since the spec decides those.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

import msgspec

from stream_nb.errors import StreamNBError
from stream_nb.model.quality import Quality

K = TypeVar("K")
V = TypeVar("V")

FORMAT = 2
_DIGITS = re.compile(rb"0|[1-9][0-9]{0,18}")


@dataclass(frozen=True)
class Codec(Generic[V]):
    """How a name or a value is spelled in the store. `decode` raises `ValueError`."""

    encode: Callable[[V], bytes]
    decode: Callable[[bytes], V]


def _natural(text: bytes) -> int:
    if not _DIGITS.fullmatch(text):
        raise ValueError("not a whole number")
    return int(text)


TEXT = Codec[str](str.encode, bytes.decode)
BINARY = Codec[bytes](bytes, bytes)
NATURAL = Codec[int](b"%d".__mod__, _natural)
NUMBERS = Codec[list[int]](
    lambda numbers: " ".join(map(str, numbers)).encode(), lambda text: list(map(int, text.split()))
)


def as_json(kind: type[V]) -> Codec[V]:
    return Codec(msgspec.json.encode, msgspec.json.Decoder(kind).decode)


def as_msgpack(kind: type[V]) -> Codec[V]:
    return Codec(msgspec.msgpack.encode, msgspec.msgpack.Decoder(kind).decode)


@dataclass(frozen=True)
class StoredTable(Generic[K, V]):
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


# The counts, and the tables that the store itself keeps.

COUNTS = ("classes", "fields:", "moments:", "counts:", "weights:", "gradients:")  # names start so
PER_FEATURE = ("counts:", "weights:", "gradients:")  # Only these grow with the vocabulary.
SIGNED = "weights:"  # Only these can hold a value below zero.
META = "meta"
TOTALS = "totals"  # each table of counts -> its entries and their sum, as the last commit left them
REMEMBERED = "remembered"  # id -> a scored event, after its time

# The keys that only Redis needs. None is a table: an export holds none, and an import refuses them.
TABLES = "tables"  # the set of the model's tables
CHANGES, JOURNAL = "changes", "journal"  # streams of the latest commits
BY_AGE = "remembered:by-age"  # a sorted set of the remembered ids
BY_SCOPE = "remembered:by-scope"  # the same under `scope`, sorted as <scope>:<time><id>
SHARES = "remembered:shares"  # a sorted set of the scopes, by their bytes
SIZES = "sizes"  # "remembered" -> the bytes that count against the cap; "by-scope" -> those listed
LEASE = "lease"
ALIAS = "alias"  # Dropping or importing a model of the same name leaves this key alone.
DROPPED = "dropped"  # what `drop` leaves of a model that had read a topic
ABSENT = "absent"  # It never exists. A script begins by deleting it.
STAGING = "staging:"  # how the keys of an import under way begin
RESERVED = {META, TABLES, CHANGES, JOURNAL, BY_AGE, SIZES, LEASE, ALIAS, DROPPED, ABSENT}
RESERVED |= {BY_SCOPE, SHARES}


def holds_counts(table: str) -> bool:
    return table.startswith(COUNTS)


# How far each source has been learned. A *partition* is named as `partition_key` spells it.

OFFSETS = StoredTable("offsets", TEXT, NATURAL)  # partition -> the next offset to learn
FIRST_OFFSETS = StoredTable("first-offsets", TEXT, NATURAL)  # partition -> where the model began
LEADER_EPOCHS = StoredTable("leader-epochs", TEXT, TEXT)  # partition -> <offset>:<leader epoch>
TOPICS = StoredTable("topics", TEXT, TEXT)  # topic -> its id when its offsets were stored
DELETED_TOPICS = StoredTable("deleted-topics", TEXT, TEXT)  # a recreated topic's old id -> topic
WAITING = StoredTable("waiting", TEXT, TEXT)  # `record_key` -> a label with no event yet


def partition_key(topic: str, partition: int) -> str:
    return f"{topic}:{partition}"


def record_key(topic: str, partition: int, offset: int) -> str:
    return f"{topic}:{partition}:{offset}"


def topic_of(partition: str) -> str:
    return partition.rpartition(":")[0]


def is_partition(position: str) -> bool:
    """Tell an entry of `OFFSETS` that is Kafka's from one that marks a place in a file or pipe."""
    return not position.startswith(("file:", "pipe:"))


# What is kept of single events. `store.packed` lays out the blocks and the buckets.

LABEL_NUMBERS = StoredTable("label-numbers", NATURAL, TEXT)  # number -> the label that it means
LEDGER_BLOCKS = StoredTable("ledger:blocks", NATURAL, BINARY)  # an entry for each event with an id
FILE_ROW_BLOCKS = StoredTable("file-rows", NATURAL, BINARY)  # one for each file's row with none
COUNTED = StoredTable("counted", BINARY, BINARY)  # key in the ledger -> packed features
SAMPLE_BUCKETS = StoredTable("sample", NATURAL, BINARY)
SAMPLE_EVENTS = StoredTable("sample:events", BINARY, BINARY)  # fingerprint -> packed features
SAMPLE_QUALITY = StoredTable("sample:quality", TEXT, as_json(Quality))  # under the name "latest"
OUTCOME_BUCKETS = StoredTable("outcomes", NATURAL, BINARY)  # how recent labels were predicted


# What lets counts be taken out again: by a window, and after pruning.


class WindowPart(NamedTuple):
    slice: int
    branch: str
    counts: int
    round: int  # of pruning, in which it was written


class Progress(msgspec.Struct, array_like=True):
    """Where one scope's window stands; see `learning.scope_windows`."""

    seen: int = 0  # events placed in a window of events
    clock: list[int] = []  # the latest few times, in a window of time
    horizon: int = 0
    sizes: dict[int, int] = {}  # by slice: the places that it has given out

    @property
    def expired(self) -> list[int]:
        return [slice for slice in self.sizes if slice < self.horizon]


class Kept(msgspec.Struct, array_like=True):
    """The events of one content in a slice of a scope's window."""

    place: int
    content: bytes  # packed
    copies: list[tuple[int, int, int]]  # a label's number, a round of pruning, and how many


WINDOW = StoredTable("window", TEXT, as_json(WindowPart))  # `part_key` -> what that part is
WINDOW_PARTS = StoredTable("window:parts", TEXT, as_msgpack(tuple[bytes, bytes]))  # gains, losses
WINDOW_SCOPES = StoredTable("window:scopes", BINARY, as_msgpack(Progress))
WINDOW_EVENTS = StoredTable("window:events", BINARY, as_msgpack(Kept))
WINDOW_ORDER = StoredTable("window:order", BINARY, as_msgpack(int))
WINDOW_DUE = StoredTable("window:due", BINARY, BINARY)
CLOCKS = StoredTable("clocks", TEXT, NUMBERS)  # partition -> the times of its last few records
BORN = StoredTable("born", BINARY, NATURAL)  # born:<table of counts>: feature -> round of pruning


def part_key(slice: int, branch: str, version: int) -> str:
    return f"{slice}:{branch}:{version}"
