"""The rows with no id that were learned from files, so that an overlapping file is noticed.

Such a row has two keys. Its **content key** covers its label and what is counted of it. Its **cell
key** also covers all its cells, so that two payments which differ only in their date are two rows.
A row is stored under its cell key, unless the log already holds its content key: format 2 stored
only those, and so does a learner for rows that `feed` sent.

Real files repeat rows, so each entry has its number of copies. Past `corrections_mb`, the oldest
entries drop out.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_nb.counts.scopes import hashed, qualified, scope_name
from stream_nb.fields.values import as_text
from stream_nb.kernels.types import Ints, Records
from stream_nb.learning.keys import scope_marks
from stream_nb.learning.labels import LabelBatch
from stream_nb.spec import Spec
from stream_nb.store.packed import BlockLog, Blocks, KeyIndex
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica
from stream_nb.store.schema import FILE_ROW_BLOCKS

ENTRY = np.dtype(
    [
        ("key", "<u8"),
        ("run", "<i8"),  # the last run, or reading of a file, that had the row; see `look_up`
        ("read", "<u4"),  # copies that this run has read
        ("earlier", "<u4"),  # copies that were learned before this run
        ("learned", "<u4"),  # copies that are learned now
    ]
)
FILE_ROWS = BlockLog(FILE_ROW_BLOCKS, ENTRY)
LOW_HALF = 2**32 - 1


class Rows(NamedTuple):
    """A batch's rows with no id, and their entries as their run finds them."""

    indexes: Ints  # by row: in the batch
    slots: Ints  # by row: its entry
    positions: Ints  # by slot: in the log, or -1
    entries: Records  # by slot
    blocks: Blocks

    @property
    def shared(self) -> Ints:
        """The indexes of the rows that were learned before. Each earlier copy matches one row."""
        order = np.argsort(self.slots, kind="stable")
        slots = self.slots[order]
        nth = self.entries["read"][slots] + np.arange(len(slots)) - np.searchsorted(slots, slots)
        return np.asarray(self.indexes[order[nth < self.entries["earlier"][slots]]])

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
        self._store, self._replica, self._index = store, replica, KeyIndex(FILE_ROWS)

    def look_up(self, batch: LabelBatch, fingerprints: Ints) -> Rows | None:
        indexes, keys = keys_of(batch, fingerprints, self._replica.spec)
        if not len(indexes):
            return None
        marks = keys[:, 2].astype(np.int64)
        keys, slots = np.unique(self.stored_keys(keys), return_inverse=True)
        rows = Rows(indexes, slots, *self.entries(keys, int(batch.origins["run"][indexes[-1]])))
        if batch.events.scopes:  # The low half tells runs apart, and the high half the row's scope.
            rows.entries["run"][slots] = marks << 32 | rows.entries["run"][slots] & LOW_HALF
        return rows

    def stored_keys(self, keys: Ints) -> Ints:
        """Choose each row's cell key, unless the log holds another that the row may have.

        That is its content key, or either key under a name that its class once had.
        """
        self._index.follow(self._store, FILE_ROWS.span(self._replica.meta))
        by_content, by_cells, marks = keys.T.copy()
        chosen = by_cells.copy()
        for swap, rows in [*self._swaps(marks), (np.uint64(0), slice(None))]:
            for other in (by_cells[rows] ^ swap, by_content[rows] ^ swap):
                chosen[rows] = np.where(self._index.positions(other) >= 0, other, chosen[rows])
        return np.asarray(chosen)

    def _swaps(self, marks: Ints) -> Iterator[tuple[Any, Any]]:
        """For each entry of a `relabel`, give what it changes in a key, and in which rows."""
        spec = self._replica.spec
        relabel = spec.own_relabel if spec.scope else spec.relabel or {}
        swaps = hashed(list(relabel)) ^ hashed(list(map(str, relabel.values())))
        owners = scope_marks([scope_name(old) if spec.scope else "" for old in relabel])
        yield from zip(swaps, (np.flatnonzero(marks == owner) for owner in owners), strict=True)
        if spec.scope and spec.relabel:
            known = list(self._replica.tables.scopes)
            by_mark = dict(zip(scope_marks(known).tolist(), known, strict=True))
            present, places = np.unique(marks, return_inverse=True)
            scopes = list(map(by_mark.get, present.tolist()))
            for entry in spec.relabel.items():
                old, new = (hashed([qualified(s, str(name)) for s in scopes]) for name in entry)
                yield (old ^ new)[places], slice(None)

    def entries(self, keys: Ints, run: int) -> tuple[Ints, Records, Blocks]:
        span = FILE_ROWS.span(self._replica.meta)
        self._index.follow(self._store, span)
        positions = self._index.positions(keys)
        blocks = FILE_ROWS.read(self._store, span, positions[positions >= 0])
        entries = blocks.at(positions)
        others = entries["run"] & LOW_HALF != run & LOW_HALF
        entries["read"][others], entries["earlier"][others] = 0, entries["learned"][others]
        entries["key"], entries["run"] = keys, run
        return positions, entries, blocks


def keys_of(batch: LabelBatch, fingerprints: Ints, spec: Spec) -> tuple[Ints, Ints]:
    """Give the indexes of the file rows that the ledger does not follow.

    Give too both keys of each, and its scope's mark.
    """
    indexes = np.flatnonzero(batch.origins["run"]).tolist()
    if spec.corrections:
        indexes = [i for i in indexes if not batch.events.ids[i]]
    rows = [batch.details[i].cells for i in indexes]
    by_content = fingerprints[indexes] ^ hashed([batch.labels[i] or "" for i in indexes])
    cells = hashed([_spelled(row) if row else "" for row in rows])
    by_cells = np.where(list(map(bool, rows)), by_content ^ cells, by_content)
    scopes = [batch.events.scopes[i] for i in indexes] if spec.scope else [""] * len(indexes)
    return np.array(indexes, np.int64), np.column_stack([by_content, by_cells, scope_marks(scopes)])


def _spelled(cells: Mapping[str, Any]) -> str:
    """Spell a row alike in every format, whatever the names and the order of its columns.

    >>> _spelled({"Paid": "TRUE", "Sum": "12.50", "Note": ""}) == _spelled({"s": 12.5, "p": True})
    True
    """
    texts = [str(cell).strip().lower() for cell in cells.values() if cell is not None]
    texts = [text.rstrip("0").rstrip(".") if "." in text else text for text in texts if text]
    return as_text("\0".join(sorted(texts)))


class Overlap(NamedTuple):
    """How much of a file was learned before, counting only its rows with no id."""

    rows: int = 0
    shared: int = 0  # with earlier files
    repeats: int = 0  # of other rows in this file

    def including(self, rows: Rows | None) -> "Overlap":
        if rows is None:
            return self
        repeats = len(rows.indexes) - int(np.count_nonzero(rows.entries["read"] == 0))
        shared = self.shared + len(rows.shared)
        return Overlap(self.rows + len(rows.indexes), shared, self.repeats + repeats)

    def is_more_than_chance(self, learned: int) -> bool:
        """Tell whether the overlap is too large for chance, in a model of `learned` events.

        Unrelated files share their commonest rows, as often as one file's own repeats suggest.
        """
        smaller = max(min(self.rows, learned), 1)
        by_chance = 2 * self.repeats * learned / max(self.rows, 1)
        return self.shared >= smaller / 2 or self.shared > 0.01 * smaller + 2 * by_chance
