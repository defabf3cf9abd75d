"""Read the tables that format 1 kept beside the counts. `migration` converts them."""

from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

import msgspec

from stream_nb.counts import Entries
from stream_nb.model.quality import Outcome
from stream_nb.store.protocol import Store
from stream_nb.store.retention import stamped_at, unstamped
from stream_nb.store.schema import NATURAL, TEXT, Codec, Table, damaged

V = TypeVar("V")


class Entry(NamedTuple):
    order: tuple[int, int, int]  # timestamp, partition, offset
    label: str | None
    slice: int
    round: int


class Stamped(NamedTuple, Generic[V]):
    at: int
    value: V


def _never_written(_: object) -> bytes:
    raise NotImplementedError("only format 1 wrote this table")


def _stamped(kind: type[V]) -> Codec[Stamped[V]]:
    decode = msgspec.json.Decoder(kind).decode
    return Codec(_never_written, lambda v: Stamped(stamped_at(v), decode(unstamped(v.decode()))))


_HEX = Codec[bytes](lambda name: name.hex().encode(), lambda name: bytes.fromhex(name.decode()))

LEDGER = Table("ledger", _HEX, _stamped(Entry))  # by a digest of the event's id and content
QUALITY = Table("quality", TEXT, _stamped(Outcome))
SLICES = Table("slices", NATURAL, TEXT)  # those that hold anything
SLICE = Table("slices", TEXT, NATURAL)  # <n>:features and <n>:totals; see `slice_entries`


def ledger_usage(store: Store) -> tuple[int, int | None]:
    """Count the entries, and tell when the oldest of one page of them was learned."""
    page = next(store.scan(LEDGER), {})
    return store.size(LEDGER), min((entry.at for entry in page.values()), default=None)


def outcomes(store: Store) -> list[Outcome]:
    return [outcome for _, outcome in sorted(store.read_all(QUALITY).values(), key=lambda o: o.at)]


def slice_entries(table: str, page: Mapping[str, int]) -> Entries:
    """Read amounts that are named `<length of a table's name> <table> <name>`."""
    hashes: dict[str, dict[str, int]] = {}
    for name, amount in page.items():
        length, _, rest = name.partition(" ")
        if not length.isdecimal():
            raise damaged(table, name.encode())
        hashes.setdefault(rest[: int(length)], {})[rest[int(length) + 1 :]] = amount
    return Entries.of(hashes)
