"""What is counted of a batch's events, and of the earlier versions that they replace.

An event's **content** is its features, and a **fingerprint** is a hash of those. A plan knows each
content by its number in a `ContentPool`.

With `identity = "id"` the store keeps each event's packed features, so that they can be taken out
again when all that arrives is its id or another text. It does so under `embed` too, since an
encoder would not give exactly the same vector again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_nb.counts import Bag, Delta
from stream_nb.kernels.ledger import CANCEL, HELD, LEARN, NOTHING, REFUSED, RESET, RESTORE
from stream_nb.kernels.types import Ints
from stream_nb.learning.keys import as_names
from stream_nb.learning.labels import LabelBatch
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec
from stream_nb.store.protocol import Commit
from stream_nb.store.schema import COUNTED

ENTRY_OVERHEAD = 100  # about the bytes that Redis spends on an entry, beyond its value


@dataclass(frozen=True)
class ContentPool:
    """Contents by number: first those of the batch's events, then the `packed` ones."""

    tables: Tables
    batch: Bag
    fingerprints: Ints  # by number
    packed: Sequence[bytes] = ()
    unpacked: Bag | None = None

    @classmethod
    def of(cls, tables: Tables, batch: LabelBatch) -> Self:
        if batch and batch.details[0].packed:
            bag = tables.unpack([each.packed or b"" for each in batch.details])
        else:
            columns = batch.events.columns or [[]] * len(tables.spec.fields)
            bag = tables.encode_columns(columns, learn=True)
        return cls(tables, bag, tables.fingerprints(bag))

    def including(self, packed: Sequence[bytes]) -> "ContentPool":
        if not packed:
            return self
        bag = self.tables.unpack(list(packed))
        fingerprints = np.concatenate([self.fingerprints, self.tables.fingerprints(bag)])
        return ContentPool(self.tables, self.batch, fingerprints, packed, bag)

    @property
    def events(self) -> int:
        return len(self.fingerprints) - len(self.packed)

    def count(self, numbers: Ints, labels: list[str], signs: Ints) -> Delta:
        numbers, signs = np.ascontiguousarray(numbers), np.ascontiguousarray(signs)
        if self.unpacked is None:
            return self.tables.count(self.batch, numbers, labels, signs)
        names, new = np.array(labels, object), numbers < self.events
        parts = (self.batch, numbers, new), (self.unpacked, numbers - self.events, ~new)
        ours, stored = (
            self.tables.count(bag, at[some], names[some].tolist(), signs[some])
            for bag, at, some in parts
        )
        return ours + stored

    def pack(self, numbers: Ints) -> list[bytes]:
        events = self.events
        ours = iter(self.tables.pack(self.batch, numbers[numbers < events]))
        return [next(ours) if at < events else self.packed[at - events] for at in numbers.tolist()]


def number_by_id(
    pool: ContentPool,
    batch: LabelBatch,
    slots: Ints,
    stored: Mapping[int, bytes],
    spec: Spec,
) -> tuple[ContentPool, Ints]:
    """Give the pool with the stored contents after the batch's, and the number of each label's.

    `slots` gives each label's slot in the ledger, and `stored` is by slot.
    """
    numbers, packed = np.arange(len(batch)), list(stored.values())
    partial, remembers, actions = [], spec.remember, batch.origins["action"].tolist()
    for i, (label, details) in enumerate(zip(batch.labels, batch.details, strict=True)):
        if actions[i] in (CANCEL, RESET) and (details.unchanged or remembers):
            numbers[i] = HELD  # Other records may rely on this content, so an undo keeps it.
        elif label is None and not details.may_return:
            numbers[i] = NOTHING
        elif details.bare:
            numbers[i] = HELD
        elif details.unchanged and slots[i] >= 0:
            partial.append(i)
    if partial:  # Each takes its other fields from the record before it, or else from the store.
        related, latest = np.flatnonzero(np.isin(slots, slots[partial])), dict(stored)
        for i, content in zip(related.tolist(), pool.pack(related), strict=True):
            slot, label, details = int(slots[i]), batch.labels[i], batch.details[i]
            if actions[i] not in (LEARN, RESTORE):
                continue
            if numbers[i] == NOTHING:
                latest.pop(slot, None)
            elif numbers[i] >= 0 and not details.unchanged:
                latest[slot] = content
            elif numbers[i] >= 0 and slot in latest:
                latest[slot] = pool.tables.merge(latest[slot], content, details.unchanged)
                numbers[i] = len(batch) + len(packed)
                packed.append(latest[slot])
            elif numbers[i] >= 0:
                numbers[i] = REFUSED if label else NOTHING
    return pool.including(packed), numbers


def first_alike(pool: ContentPool, slots: Ints, numbers: Ints, held: Ints) -> Ints:
    """Give one number to an event's contents that share a fingerprint: the stored or the first.

    Their vectors may differ by an encoder's noise, and the one counted must be the one kept.
    """
    fingerprints, numbers = pool.fingerprints.tolist(), numbers.copy()
    firsts = {(slot, fingerprints[at]): at for slot, at in enumerate(held.tolist()) if at >= 0}
    for i in np.flatnonzero((slots >= 0) & (numbers >= 0)).tolist():
        numbers[i] = firsts.setdefault((int(slots[i]), fingerprints[numbers[i]]), numbers[i])
    return numbers


def write(commit: Commit, pool: ContentPool, keys: Ints, before: Ints, after: Ints) -> int:
    """Store each key's content where that has changed. Give the table's growth in bytes."""
    fingerprints = pool.fingerprints
    both = (before >= 0) & (after >= 0)
    same = both & (fingerprints[before * both] == fingerprints[after * both])
    goes, comes = (before >= 0) & ~same, np.flatnonzero((after >= 0) & ~same)
    comes = comes[np.argsort(after[comes])]  # In the batch's order, packing takes half as long.
    new = pool.pack(after[comes])
    commit.put(COUNTED, dict.fromkeys(as_names(keys[goes])))
    commit.put(COUNTED, dict(zip(as_names(keys[comes]), new, strict=True)))
    return size_of(new) - size_of(pool.pack(before[goes]))


def size_of(packed: Sequence[bytes]) -> int:
    return sum(map(len, packed)) + ENTRY_OVERHEAD * len(packed)
