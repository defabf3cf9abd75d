"""A store holds named tables of text, and changes them in atomic, guarded writes."""

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from msgspec import Struct, field
from msgspec.json import Decoder

from stream_nb.errors import StreamNBError
from stream_nb.store.cells import Delta
from stream_nb.store.replica import Replica

T = TypeVar("T")

Values = dict[str, dict[str, str | None]]
"""Text by table, then by name. None stands for no value."""

Snapshot = dict[str, dict[str, str]]
"""Every table of a model at one version."""

OFFSETS = "offsets"  # <topic>:<partition> -> the next offset to learn
TOPICS = "topics"  # topic -> the id that it had when its offsets were stored
WAITING = "waiting"  # <topic>:<partition>:<offset> -> a label that came before its event
BORN = "born:"  # Before a table's name: the pruning round in which each of its cells appeared.

# A shelf is a table whose oldest entries drop out. Each value starts with the time of shelving.
LEDGER, REMEMBERED, QUALITY = SHELVES = ("ledger", "remembered", "quality")
TIME_DIGITS = 13
ENTRY_OVERHEAD = 200  # about the bytes that Redis spends on an entry, beyond its name and value


class Shelf(NamedTuple):
    oldest: int  # Entries shelved before this time go.
    most_bytes: int


class Write(Struct):
    """Changes that happen together or not at all.

    A write may be sent twice, so it must `expect` something that it changes, or be harmless to
    repeat. A sum that falls to zero is deleted, and only weights go below it.
    """

    expect: Values = {}
    add: Delta = field(default_factory=Delta)
    put: Values = {}
    shelves: dict[str, Shelf] = {}  # the limits of each shelf that this write fills or trims
    round: int = 0  # of pruning; above zero, cells that appear are noted under BORN
    frees: bool = False  # It makes room, so a full store must take it.
    versioned: bool = True  # If not, replicas never hear of it.


class Store(Protocol):
    """One model's tables. Any call may raise `Unavailable`."""

    name: str
    address: str  # for messages; it holds no secret

    def replica(self) -> Replica:
        """Bring the copy in memory up to date and give it, or raise `NoModel`.

        Where the store's history no longer continues the old copy, a new one is given.
        """

    def read(self, wanted: Mapping[str, Sequence[str]]) -> Values:
        """Read some values, all at one moment."""

    def scan(self, table: str) -> Iterator[dict[str, str]]:
        """Read a table in pages. Under writes, an entry may come twice or be out of date."""

    def tables(self) -> set[str]: ...

    def size(self, table: str) -> int:
        """Count the entries of a table that is not one of the model's own."""

    def bytes_on(self, shelf: str) -> int:
        """Measure a shelf as its size cap does."""

    def oldest(self, shelf: str) -> int | None:
        """Tell when the oldest entry on a shelf was put there."""

    def write(self, write: Write) -> None:
        """Apply a write, or raise `Conflict` if a value is not as expected."""

    def snapshot(self) -> Snapshot: ...

    def restore(self, snapshot: Snapshot, *, overwrite: bool) -> None:
        """Become the snapshot, under a new epoch, all at once."""

    def drop(self) -> bool:
        """Delete the model, and tell whether there was one."""

    def was_dropped(self) -> bool:
        """Tell whether a model that is not here was deleted on purpose, rather than lost."""

    def close(self) -> None: ...


def read_all(store: Store, table: str) -> dict[str, str]:
    return {name: value for page in store.scan(table) for name, value in page.items()}


def now() -> int:
    return time.time_ns() // 1_000_000


def shelved(text: str, at: int) -> str:
    return f"{str(at).zfill(TIME_DIGITS)} {text}"


def unshelved(value: str) -> str:
    return value[TIME_DIGITS + 1 :]


def from_shelf(shelf: str, value: str, decoder: Decoder[T]) -> T:
    """Read an entry whose text is JSON."""
    try:
        if value[:TIME_DIGITS].isdecimal():
            return decoder.decode(unshelved(value))
    except ValueError:
        pass
    raise damaged(shelf)


def damaged(table: str) -> StreamNBError:
    return StreamNBError(
        f"an entry in the model's `{table}` table is damaged. "
        "Repair it, or restore a backup with `stream-nb import --overwrite`."
    )


def shelved_at(value: str) -> int:
    return int(value[:TIME_DIGITS])


def shelf_bytes(entries: Mapping[str, str]) -> int:
    text = "".join([*entries, *entries.values()])
    return len(text.encode()) + ENTRY_OVERHEAD * len(entries)


def new_stamp() -> str:
    return secrets.token_hex(8)
