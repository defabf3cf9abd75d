"""Carry out `undo` for labels that the ledger does not follow, such as those with no id.

Only its place in the topic identifies such a label. Its counts are simply subtracted, so the model
must have learned it. A model that began after retention had removed the label can still meet its
cancellation, which is why the store keeps the offset at which each partition began.
"""

from collections.abc import Collection

from stream_nb.kernels.ledger import CANCEL, SUBTRACT
from stream_nb.learning.labels import Labelled
from stream_nb.spec import Spec
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.schema import NATURAL, TEXT, Table
from stream_nb.transport.protocol import Batch

FIRST_OFFSETS = Table("first-offsets", TEXT, NATURAL)  # <topic>:<partition> -> where it began


def can_subtract(spec: Spec) -> bool:
    """In a window of events, nothing tells which slice holds such a label's counts."""
    return not isinstance(spec.window, int)


def resolved(labels: list[Labelled], spec: Spec, store: Store, batch: Batch) -> list[Labelled]:
    """Turn their cancellations into subtractions, and drop the undo steps that cannot apply."""
    unfollowed = [row for row in labels if row.action and row.key(spec) is None]
    if not unfollowed:
        return labels
    first = store.read_all(FIRST_OFFSETS) | _beginnings(batch)
    for row in unfollowed if can_subtract(spec) else ():
        partition = f"{row.topic}:{row.partition}"
        is_first_copy = row.record and row.record.partition == row.partition
        if row.action == CANCEL and is_first_copy and row.offset >= first.get(partition, 0):
            # Under this id the ledger notes the subtraction, so that it is made only once.
            row.action, row.event.id = SUBTRACT, f"\0{partition}:{row.offset}:{row.timestamp}"
    left = {id(row) for row in unfollowed if row.action != SUBTRACT}
    return [row for row in labels if id(row) not in left]


def note_beginnings(batch: Batch, topics: Collection[str], commit: Commit) -> None:
    found = _beginnings(batch).items()
    commit.put(FIRST_OFFSETS, {n: at or None for n, at in found if n.rpartition(":")[0] in topics})


def _beginnings(batch: Batch) -> dict[str, int]:
    """Give the first offset of each partition that the batch is the first to move."""
    first = {name: end for name, end in batch.end.items() if end and batch.start.get(name) is None}
    for record in reversed(batch.records) if first else ():
        if (name := f"{record.topic}:{record.partition}") in first:
            first[name] = record.offset
    return first
