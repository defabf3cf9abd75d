"""Remember each event's label, so that a repeat counts once and a correction moves its counts.

The ledger has an **entry** for each event with an id, and no text. `kernels.ledger` has an entry's
layout, and the rules by which one label takes over from another. This module finds entries, spells
labels as entries, and keeps the ledger within its caps.

An event's **key** is a hash of its id and, unless `identity` is "id", of its content. Entries lie
in a log, oldest first, and a **position** is an index into that, not a Kafka offset. A batch works
on a copy of the entries that it concerns, with a **slot** for each distinct key. Say that it is
about the events b, a, b and one with no id, and that only a is known:

    by label    slots       1, 0, 1, −1
    by slot     keys        a, b
                positions   4711, −1
                entries     a's, and a blank one

An entry has **expired** once its last record was learned longer ago than `corrections`. It stays
until its room is needed. None goes sooner, since a repeat would then count twice with no sign:
learning stops with `LedgerFull` instead. So that one scope cannot bring that about for all, the
last of the room is reserved for the small ones: see `Ledger.crowded_out`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.counts.scopes import hashed, scope_name
from stream_nb.errors import StreamNBError
from stream_nb.kernels.ledger import BACKFILL, ENTRY, VERSIONED
from stream_nb.kernels.types import Floats, Ints, Mask, Records
from stream_nb.learning import contents
from stream_nb.learning.keys import NO_LABEL, LabelNumbers, as_names, scope_marks, topic_hashes
from stream_nb.learning.labels import Details, Origins
from stream_nb.model.events import Events
from stream_nb.spec import Spec, milliseconds
from stream_nb.store import migrations
from stream_nb.store.packed import BlockLog, Blocks, KeyIndex
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica
from stream_nb.store.schema import COUNTED, LEDGER_BLOCKS

LEDGER = BlockLog(LEDGER_BLOCKS, ENTRY)
LAST_TIMESTAMP = 2**46
TOPIC_HASHES = 2**16

STEP = 20_000  # entries that one commit may drop or move
SPARE = 0.01  # of the entries, freed beyond need so that not every batch has to make room
PROBES = 128  # blocks read to judge the whole ledger's age
RESERVED, SMALL_SCOPE = 0.1, 0.05  # of a cap: the last room, and the most that its users may hold


class Lookup(NamedTuple):
    """The ledger's entries for a batch."""

    slots: Ints  # by label; -1 for one that the ledger does not follow
    ids: Ints  # by label: the hash of its event's id
    keys: Ints  # by slot
    first: Ints  # by slot: the index of its first label
    positions: Ints  # by slot: in the log, or -1
    entries: Records  # by slot; blank where there is none
    blocks: Blocks  # the stretches of the log that were read, for writing back


class Ledger:
    """Finds entries in one replica's history."""

    def __init__(self, store: Store, replica: Replica) -> None:
        self._store, self._replica = store, replica
        self._index = KeyIndex(LEDGER, "id")
        self._large: Ints = np.zeros(0, np.uint32)  # the marks of the scopes that get no more room
        self._large_as_of: object = None

    def look_up(self, events: Events, fingerprints: Ints) -> Lookup:
        followed, keys, ids = self.keys_of(events, fingerprints)
        keys, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        slots, all_ids = np.full(len(events.ids), -1), np.zeros(len(events.ids), np.uint32)
        slots[followed], all_ids[followed] = inverse, ids
        positions = self.positions(keys)
        span = LEDGER.span(self._replica.meta) if len(keys) else range(0)
        blocks = LEDGER.read(self._store, span, positions[positions >= 0])
        entries = blocks.at(positions)
        return Lookup(slots, all_ids, keys, followed[first], positions, entries, blocks)

    def keys_of(self, events: Events, fingerprints: Ints) -> tuple[Ints, Ints, Ints]:
        """Give the indexes of the events that the ledger follows, their keys and their `id`s."""
        spec = self._replica.spec
        ids = list(filter(None, events.ids)) if spec.corrections else []
        followed = np.arange(len(ids))
        if 0 < len(ids) < len(events.ids):
            followed = np.flatnonzero([id is not None for id in events.ids])
        hashes = hashed(ids)
        keys = hashes if spec.identity == "id" else hashes ^ fingerprints[followed]
        if ids and self._replica.meta.old_ledger_keys:
            old = migrations.old_ledger_keys(event for event in events.rows() if event.id)
            keys = np.where(self.positions(old) >= 0, old, keys)
        return followed, keys, hashes.astype(np.uint32)

    def positions(self, keys: Ints) -> Ints:
        """Find keys. A model whose events have no ids never pays for the index."""
        if len(keys):
            self._index.follow(self._store, LEDGER.span(self._replica.meta))
        return self._index.positions(keys)

    def entries(self, keys: Ints) -> Records:
        """Read the entries of some keys that the ledger holds."""
        positions = self.positions(keys)
        return LEDGER.read(self._store, LEDGER.span(self._replica.meta), positions).at(positions)

    def unlist(self, commit: Commit, keys: Ints) -> None:
        """Blank the keys of some entries that hold no counts. Other learners must then reload."""
        positions = self.positions(keys)
        blocks = LEDGER.read(self._store, LEDGER.span(self._replica.meta), positions)
        entries = blocks.at(positions)
        entries["key"] = entries["id"] = entries["time"] = entries["ordinal"] = 0
        blocks.write(commit, positions, entries)

    def holds_any(self, keys: Ints) -> bool:
        return max(self.positions(keys).tolist(), default=-1) >= 0

    def has_ids(self, ids: Ints) -> Mask:
        """Tell whether each id has an entry, whatever its content, as of the last `look_up`."""
        return self._index.has_tags(ids)

    def crowded_out(self, events: Events, lookup: Lookup, numbers: LabelNumbers, now: int) -> Mask:
        """Tell which labels need a new entry, for a large scope, when only the reserve is left.

        The shares are judged again each minute, and whenever a cap's use changes by a hundredth.
        """
        replica = self._replica
        if not events.scopes or _fill(replica) <= 1 - RESERVED:
            return np.zeros(len(lookup.slots), bool)
        appended = LEDGER.span(replica.meta).stop / LEDGER.capacity(replica.spec.corrections_mb)
        as_of = now // 60_000, int(100 * appended), int(100 * _fill(replica)), replica.spec
        if as_of != self._large_as_of:
            self._large, self._large_as_of = (
                _large_scopes(self._store, replica, numbers, now),
                as_of,
            )
        is_new = np.append(lookup.positions < 0, False)[lookup.slots]
        return np.asarray(is_new & np.isin(scope_marks(events.scopes), self._large))


def as_entries(origins: Origins, lookup: Lookup, now: int) -> Records:
    """Give the entry that each label would leave, but for its label, slice and round."""
    entries = np.zeros(len(lookup.slots), ENTRY)
    entries["learned_at"] = max(now // 1000, 1)
    if len(lookup.keys):
        entries["key"], entries["id"] = lookup.keys[lookup.slots], lookup.ids
        timestamps = origins["timestamp"].clip(-1, LAST_TIMESTAMP)
        entries["time"] = timestamps << 16 | origins["partition"] & 0xFFFF
        entries["ordinal"] = np.where(origins["backfill"], origins["run"], _offsets(origins))
        entries["flags"] = origins["backfill"] * BACKFILL
    return entries


def _offsets(origins: Origins) -> Floats:
    """Give each offset with its topic as a fraction, where a float has room for both."""
    topics = topic_hashes(origins["topic"].tolist())
    has_topic = (topics > 0) & (origins["run"] == 0) & (origins["offset"] < 2**53 // TOPIC_HASHES)
    fractions = (topics % (TOPIC_HASHES - 1) + 1) / TOPIC_HASHES
    return np.asarray(origins["offset"] + np.where(has_topic, fractions, 0))


def add_precedence(entries: Records, details: Sequence[Details]) -> None:
    """Fill in what `order` and `authority` say."""
    entries["rank"] = [each.rank for each in details]
    versions = [each.version for each in details if each.version is not None]
    indexes = np.flatnonzero([each.version is not None for each in details])
    entries["flags"][indexes] |= VERSIONED
    entries["ordinal"][indexes] = np.array(versions, float)
    # A float cannot tell neighbouring 64-bit integers apart, so keep what rounding took off.
    rest = np.array([v - int(float(v)) if 2**53 < abs(v) < 2**64 else 0 for v in versions], int)
    entries["time"][indexes] = entries["time"][indexes] >> 16 << 16 | rest + 2**15


def mark_scopes(entries: Records, events: Events, lookup: Lookup) -> None:
    """An entry with no label has no use for its `round`, which then tells its scope instead."""
    slots = np.flatnonzero((entries["label"] == NO_LABEL) & (entries["key"] > 0))
    scopes = [scope_name(str(events.ids[i])) for i in lookup.first[slots].tolist()]
    entries["round"][slots] = scope_marks(scopes)


# Keeping within the caps.


class LedgerFull(StreamNBError):
    """A cap leaves no room for a batch, and every entry is still promised. Nothing was written."""


class Excess(NamedTuple):
    """How far a commit would go over the caps."""

    entries: int = 0
    counted_bytes: int = 0

    @classmethod
    def over(cls, spec: Spec, entries: int, counted_bytes: int) -> "Excess":
        return cls(
            max(entries - LEDGER.capacity(spec.corrections_mb), 0),
            max(counted_bytes - int(spec.counted_mb * 1e6), 0),
        )


class LedgerUsage(NamedTuple):
    events: int
    bytes: int
    oldest: int | None  # the earliest time at which an entry was last learned, among those probed
    fill: float  # what must still be kept, as a share of the tighter cap


def usage(store: Store, replica: Replica, now: int) -> LedgerUsage:
    spec, span = replica.spec, LEDGER.span(replica.meta)
    if not span:
        events, oldest = migrations.unconverted_ledger(store)
        return LedgerUsage(events, 0, oldest, 0.0)
    probed = _probe(store, span)
    held = int(len(span) * LEDGER.entry_bytes) + replica.meta.counted_bytes
    promised = 1 - float(_has_expired(probed, spec, now).mean())
    times = probed["learned_at"][probed["learned_at"] > 0]
    oldest = int(times.min()) * 1000 if len(times) else None
    return LedgerUsage(len(span), held, oldest, _fill(replica) * promised)


def make_room(store: Store, replica: Replica, excess: Excess, now: int) -> Commit:
    """Plan one step of dropping expired entries from the old end, or raise `LedgerFull`.

    Entries among them that were learned again lately have not expired, and move to the young end.
    """
    spec, span = replica.spec, LEDGER.span(replica.meta)
    positions = np.arange(span.start, min(span.stop, span.start + STEP))
    blocks = LEDGER.read(store, span, positions)
    entries = blocks.at(positions)
    expired = _has_expired(entries, spec, now)
    if not expired.any() and not (span and _has_expired(_probe(store, span), spec, now).any()):
        raise _full(spec, len(span), excess)
    counted = replica.meta.counted_bytes
    wanted = max(excess.entries, math.ceil(excess.counted_bytes / max(counted, 1) * len(span)))
    passed = int(np.searchsorted(expired.cumsum(), wanted + int(SPARE * len(span)))) + 1
    entries, expired = entries[:passed], expired[:passed]

    commit = Commit(replica)
    commit.frees = True
    kept = entries[~expired]
    blocks.write(commit, np.full(len(kept), -1), kept, dropped=len(entries))
    drop_contents(store, commit, entries["key"][expired])
    migrations.note_dropped(commit, entries[expired])
    return commit


def drop_contents(store: Store, commit: Commit, keys: Ints) -> None:
    if commit.meta.counted_bytes:
        gone = store.read(COUNTED, as_names(keys))
        commit.put(COUNTED, dict.fromkeys(gone))
        commit.meta.counted_bytes -= contents.size_of(list(gone.values()))


def clear(commit: Commit) -> None:
    """Drop the whole ledger, once `corrections` is off."""
    LEDGER.clear(commit, LEDGER.span(commit.replica.meta))
    commit.clear(COUNTED)
    del commit.meta.counted_bytes, commit.meta.old_ledger_keys


def remedy(spec: Spec, cap: str) -> str:
    return (
        f"Raise `{cap}` (now {getattr(spec, cap):g}), "
        f"or shorten `corrections` (now {spec.corrections})"
    )


def tighter_cap(replica: Replica) -> str:
    spec, entries = replica.spec, len(LEDGER.span(replica.meta))
    counted = replica.meta.counted_bytes / spec.counted_mb
    is_ledger = entries * LEDGER.entry_bytes / spec.corrections_mb >= counted
    return "corrections_mb" if is_ledger else "counted_mb"


def no_share(replica: Replica) -> str:
    return (
        f"the ledger is {1 - RESERVED:.0%} full, and the rest is kept for scopes smaller than "
        f"this event's. {remedy(replica.spec, tighter_cap(replica))}"
    )


def _fill(replica: Replica) -> float:
    """Give the share of the tighter cap that is in use, expired entries included."""
    spec, held = replica.spec, len(LEDGER.span(replica.meta)) * LEDGER.entry_bytes
    return max(held / spec.corrections_mb, replica.meta.counted_bytes / spec.counted_mb) / 1e6


def _large_scopes(store: Store, replica: Replica, numbers: LabelNumbers, now: int) -> Ints:
    """Give the marks of the scopes that are not small, if only the reserve is left."""
    probed = _probe(store, LEDGER.span(replica.meta))
    promised, sizes = ~_has_expired(probed, replica.spec, now), np.ones(len(probed))
    if _fill(replica) * promised.mean() <= 1 - RESERVED:
        return np.zeros(0, np.uint32)
    if tighter_cap(replica) == "counted_mb":
        stored = store.read(COUNTED, names := as_names(probed["key"]))
        sizes += [contents.size_of([stored[name]]) if name in stored else 0 for name in names]
    by_label = numbers.scopes().take(probed["label"], mode="clip").astype(np.uint32)
    owners = np.where(probed["label"] == NO_LABEL, probed["round"], by_label)
    marks, places = np.unique(owners, return_inverse=True)
    shares = np.bincount(places, sizes * promised) / sizes.sum() * _fill(replica)
    return np.asarray(marks[shares > SMALL_SCOPE])


def _full(spec: Spec, events: int, excess: Excess) -> LedgerFull:
    cap = "corrections_mb" if excess.entries else "counted_mb"
    return LedgerFull(
        f"the ledger is full: all its {events:,} events were learned within {spec.corrections}, "
        f"and one that it forgot could count twice. {remedy(spec, cap)}"
    )


def _has_expired(entries: Records, spec: Spec, now: int) -> Mask:
    period = milliseconds(spec.corrections) if isinstance(spec.corrections, str) else 0
    return np.asarray(entries["learned_at"].astype(np.int64) < (now - period) // 1000)


def _probe(store: Store, span: range) -> Records:
    """Read evenly spaced stretches of the log: all of a small one."""
    starts = np.linspace(span.start, span.stop, PROBES, endpoint=False).astype(np.int64)
    positions = np.unique(starts[:, None] + np.arange(LEDGER.per_block))
    positions = positions[positions < span.stop]
    return LEDGER.read(store, span, positions).at(positions)
