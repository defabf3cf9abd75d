"""The rows with no id that were learned from files, so that an overlapping file is noticed.

Such a row is known only by what is counted of it and its label. Real files repeat rows, so each
entry has its number of copies. Past `corrections_mb`, the oldest entries drop out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.kernels.types import Ints, Records
from stream_nb.learning.block_log import BlockLog, Blocks, Index
from stream_nb.learning.keys import hashed
from stream_nb.learning.labels import Labelled
from stream_nb.spec import Spec
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica
from stream_nb.store.schema import BINARY, NATURAL, Table

ENTRY = np.dtype(
    [
        ("key", "<u8"),
        ("run", "<i8"),  # the last run, or reading of a file, that had the row
        ("read", "<u4"),  # copies that this run has read
        ("earlier", "<u4"),  # copies that were learned before this run
        ("learned", "<u4"),  # copies that are learned now
    ]
)
FILE_ROWS = BlockLog(Table("file-rows", NATURAL, BINARY), ENTRY)


class Rows(NamedTuple):
    """A batch's rows with no id, and their entries as their run finds them."""

    places: Ints  # by row: in the batch
    slots: Ints  # by row: its entry
    positions: Ints  # by slot: in the log, or -1
    entries: Records  # by slot
    blocks: Blocks

    @property
    def shared(self) -> Ints:
        """The places of the rows that were learned before. Each earlier copy matches one row."""
        order = np.argsort(self.slots, kind="stable")
        slots = self.slots[order]
        nth = self.entries["read"][slots] + np.arange(len(slots)) - np.searchsorted(slots, slots)
        return np.asarray(self.places[order[nth < self.entries["earlier"][slots]]])

    def write(self, commit: Commit, spec: Spec, *, only_new: bool) -> None:
        entries, copies = self.entries.copy(), np.bincount(self.slots).astype(np.uint32)
        entries["read"] += copies
        most = np.maximum(entries["learned"], entries["read"])
        entries["learned"] = most if only_new else entries["learned"] + copies
        size = len(self.blocks.span) + int(np.count_nonzero(self.positions < 0))
        dropped = max(size - FILE_ROWS.capacity(spec.corrections_mb), 0)
        self.blocks.write(commit, self.positions, entries, dropped)


class FileRows:
    """Finds entries in one replica's history."""

    def __init__(self, store: Store, replica: Replica) -> None:
        self._store, self._replica, self._index = store, replica, Index(FILE_ROWS)

    def look_up(self, labels: Sequence[Labelled], fingerprints: Ints) -> Rows | None:
        places, keys = keys_of(labels, fingerprints, self._replica.spec)
        if not len(places):
            return None
        keys, slots = np.unique(keys, return_inverse=True)
        return Rows(places, slots, *self.entries(keys, labels[places[-1]].run))

    def entries(self, keys: Ints, run: int) -> tuple[Ints, Records, Blocks]:
        span = FILE_ROWS.span(self._replica.meta)
        self._index.follow(self._store, span)
        positions = self._index.positions(keys)
        blocks = FILE_ROWS.read(self._store, span, positions[positions >= 0])
        entries = blocks.at(positions)
        others = entries["run"] != run
        entries["read"][others], entries["earlier"][others] = 0, entries["learned"][others]
        entries["key"], entries["run"] = keys, run
        return positions, entries, blocks


def keys_of(labels: Sequence[Labelled], fingerprints: Ints, spec: Spec) -> tuple[Ints, Ints]:
    """Give the places of the file rows that the ledger does not follow, and their keys."""
    follows = bool(spec.corrections)
    places = [i for i, row in enumerate(labels) if row.run and not (follows and row.event.id)]
    names = hashed([labels[place].label or "" for place in places])
    return np.array(places, np.int64), fingerprints[places] ^ names


class Overlap(NamedTuple):
    """How much of a file was learned before, counting only its rows with no id."""

    rows: int = 0
    shared: int = 0  # with earlier files
    repeats: int = 0  # of other rows in this file

    def including(self, rows: Rows | None) -> "Overlap":
        if rows is None:
            return self
        repeats = len(rows.places) - int(np.count_nonzero(rows.entries["read"] == 0))
        shared = self.shared + len(rows.shared)
        return Overlap(self.rows + len(rows.places), shared, self.repeats + repeats)

    def is_more_than_chance(self, learned: int) -> bool:
        """Tell whether the overlap is too large for chance, in a model of `learned` events.

        Unrelated files share their commonest rows, as often as one file's own repeats suggest.
        """
        smaller = max(min(self.rows, learned), 1)
        by_chance = 2 * self.repeats * learned / max(self.rows, 1)
        return self.shared >= smaller / 2 or self.shared > 0.01 * smaller + 2 * by_chance
