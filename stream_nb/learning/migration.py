"""Convert format 1's ledger, slices and outcomes, before anything more is learned.

Each commit moves one page from an old table to the new ones. So a writer can be killed at any
point, and several can be at it together.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from stream_nb.kernels.ledger import ENTRY, FORMAT_1
from stream_nb.learning import format_1, live_quality, slices
from stream_nb.learning.label_numbers import LabelNumbers
from stream_nb.learning.ledger import FORMAT_1_ENTRIES, LAST_TIMESTAMP, LEDGER
from stream_nb.learning.writer import Writer
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica
from stream_nb.store.schema import Table

Convert = Callable[[Store, Commit, dict[Any, Any]], None]


def finish(writer: Writer) -> None:
    store = writer.store
    for table, convert in _old_tables(store):
        while store.size(table):
            for page in store.scan(table):
                writer.commit(partial(_move, store, table, list(page), convert))


def _old_tables(store: Store) -> Iterator[tuple[Table[Any, Any], Convert]]:
    yield format_1.LEDGER, _convert_ledger
    for slice in store.read_all(format_1.SLICES):
        for kind in ("features", "totals"):
            table = format_1.SLICE.part(f"{slice}:{kind}")
            yield table, partial(_convert_slice, table.name, slice)
    yield format_1.SLICES, _forget_slices
    yield format_1.QUALITY, _convert_outcomes


def _move(
    store: Store, table: Table[Any, Any], names: list[Any], convert: Convert, replica: Replica
) -> Commit:
    commit = Commit(replica)
    commit.frees = True
    if page := store.read(table, names):  # Another writer may have moved some since the scan.
        commit.put(table, dict.fromkeys(page))
        convert(store, commit, page)
    return commit


def _convert_ledger(
    store: Store, commit: Commit, page: dict[bytes, format_1.Stamped[format_1.Entry]]
) -> None:
    heard, old = zip(*page.values(), strict=True)
    orders, labels, in_slices, rounds = zip(*old, strict=True)
    timestamps, partitions, offsets = np.array(orders, np.int64).T
    entries = np.zeros(len(page), ENTRY)
    entries["key"] = np.frombuffer(b"".join(digest[:8] for digest in page), "<u8")
    entries["label"] = _numbers(store, commit, list(labels)).of(labels)
    entries["time"] = timestamps.clip(-1, LAST_TIMESTAMP) << 16 | partitions & 0xFFFF
    entries["sequence"], entries["slice"], entries["round"] = offsets, np.array(in_slices), rounds
    entries["heard"], entries["flags"] = np.array(heard) // 1000, FORMAT_1

    meta, appended = commit.replica.meta, np.full(len(page), -1)
    LEDGER.read(store, LEDGER.span(meta), appended[:0]).write(commit, appended, entries)
    commit.meta[FORMAT_1_ENTRIES] = str(int(meta.get(FORMAT_1_ENTRIES, 0)) + len(page))


def _convert_slice(table: str, slice: int, _: Store, commit: Commit, page: dict[str, int]) -> None:
    slices.write(commit, slice, commit.replica.tables.delta(format_1.slice_entries(table, page)))


def _forget_slices(_store: Store, commit: Commit, _page: object) -> None:
    commit.meta["slices"] = None


def _convert_outcomes(store: Store, commit: Commit, page: dict[str, Any]) -> None:
    outcomes = [outcome for _, outcome in sorted(page.values(), key=lambda entry: entry.at)]
    labels = [label for outcome in outcomes for label in outcome[:2]]
    live_quality.adopt(store, commit, _numbers(store, commit, labels), outcomes)


def _numbers(store: Store, commit: Commit, labels: list[str | None]) -> LabelNumbers:
    stored = LabelNumbers.read(store)
    numbers = stored.including(labels)
    numbers.write(commit, len(stored))
    return numbers
