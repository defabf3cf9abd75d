"""Remember each event's label, so that repeats count once and corrections move counts."""

from collections.abc import Sequence
from hashlib import blake2b

import msgspec
from msgspec import Struct

from stream_nb.learning.lessons import Lesson, Move
from stream_nb.learning.window import Window
from stream_nb.model.events import Event
from stream_nb.spec import Spec, milliseconds
from stream_nb.store.protocol import LEDGER, Shelf, Store, Write, from_shelf, now, shelved

CLOCK_SKEW = milliseconds("1d")  # A timestamp further ahead of now than this is unknown.

Order = tuple[int, int, int]  # timestamp, partition, offset


class Entry(Struct, array_like=True, gc=False):
    """The newest record about an event, and where its counts went. No label: it is retracted."""

    order: Order
    label: str | None
    slice: int
    round: int


_encode = msgspec.json.Encoder().encode
_entries = msgspec.json.Decoder(Entry)


def key_of(event: Event) -> str:
    return blake2b(_encode((event.id, event.content)), digest_size=12).hexdigest()


def entry_of(value: str | None) -> Entry | None:
    return from_shelf(LEDGER, value, _entries) if value else None


def moves_of(
    lessons: Sequence[Lesson], spec: Spec, window: Window, store: Store, write: Write
) -> list[Move]:
    """Work out what the lessons change, and add the ledger's part to the write."""
    keep = milliseconds(spec.corrections) if isinstance(spec.corrections, str) else 0
    keys = [key_of(lesson.event) if keep and lesson.event.id else None for lesson in lessons]
    wanted = [key for key in keys if key]
    stored = store.read({LEDGER: wanted})[LEDGER] if wanted else {}
    changed: dict[str, Entry] = {}
    moves, at = [], now()
    for lesson, key in zip(lessons, keys, strict=True):
        label, order = lesson.label, (lesson.timestamp, lesson.partition, lesson.offset)
        old = (changed.get(key) or entry_of(stored[key])) if key else None
        if old and not _is_newer(order, old.order, at + CLOCK_SKEW):
            continue
        if key and old and old.label == label and window.keeps(old.slice, lesson):
            changed[key] = Entry(order, label, old.slice, old.round)
            continue
        if old and old.label:
            moves.append(Move(lesson, old.label, -1, old.slice, old.round))
        slice = window.place(lesson) if label else 0
        if label:
            moves.append(Move(lesson, label, 1, slice, write.round, key, not old))
        if key:
            changed[key] = Entry(order, label, slice, write.round)

    write.expect[LEDGER] = stored | write.expect.get(LEDGER, {})
    start = shelved("", at)
    write.put[LEDGER] = {key: start + _encode(entry).decode() for key, entry in changed.items()}
    write.shelves[LEDGER] = Shelf(at - keep, _most_bytes(spec))
    return moves


def is_full(store: Store, spec: Spec) -> bool:
    """Tell whether the size cap, rather than age, is what drops entries."""
    entries, held = store.size(LEDGER), store.bytes_on(LEDGER)
    return entries > 0 and _most_bytes(spec) - held < 2 * held / entries  # no room for two more


def _most_bytes(spec: Spec) -> int:
    return int(spec.corrections_mb * 1e6)


def _is_newer(new: Order, old: Order, latest: int) -> bool:
    """Compare two records, believing no timestamp after `latest`."""
    (time, partition, offset), (old_time, old_partition, old_offset) = new, old
    if time > latest or old_time > latest:
        if partition == old_partition:
            return offset > old_offset
        if time <= latest or old_time <= latest:
            return time <= latest
    return new > old
