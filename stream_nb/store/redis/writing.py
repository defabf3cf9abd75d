"""Apply a commit in one transaction.

1. Watch `meta`, and check that its stamp is that of the replica from which the commit was planned.
2. Check the values that the commit expects, and the type and size of each hash that it changes.
3. Set the new values, the totals and a new stamp, and add the new values to the streams.

Every commit changes the stamp, so Redis refuses step 3 if any other came after step 1. The replica
then held exactly what Redis did, which is why counts can be sent as plain, absolute values.

Around that, writers take turns by a lease, trim the streams and keep the top features recent.
"""

import random
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain, islice

import numpy as np
from redis.exceptions import ResponseError

from stream_nb.counts import Delta, Entries
from stream_nb.errors import Conflict, Stale, Unavailable
from stream_nb.model.tables import Tables
from stream_nb.pacing import TimeBudget
from stream_nb.store import totals
from stream_nb.store.changes import Changes, sums
from stream_nb.store.meta import new_stamp
from stream_nb.store.protocol import Commit, Stored
from stream_nb.store.redis.faults import Full
from stream_nb.store.redis.keys import (
    Command,
    Keys,
    Transaction,
    Writes,
    in_chunks,
    read_commands,
    transaction,
)
from stream_nb.store.redis.reading import CommitId, edited, refreshed
from stream_nb.store.replica import Replica
from stream_nb.store.schema import CHANGES, JOURNAL, LEASE, META, TABLES, TOTALS
from stream_nb.store.totals import Total

ENTRY_OVERHEAD = 200  # about the bytes that the streams spend on a commit, beyond its values

LEASE_SECONDS = 2.0  # that a writer which dies holds up the others
MOST_LEASE_SECONDS = 20.0  # the same, for a writer whose turns have been slow
POLL_SECONDS = 0.004

BYTES_PER_COUNT = 4  # of the budget. A replica that falls further behind reloads the model.
LEAST_BYTES, USUAL_BYTES, MOST_BYTES = 1_000_000, 32_000_000, 256_000_000
LEAST_SECONDS = 5.0  # of commits that the streams keep under a backlog

RANKING_TIME = 0.01  # the share of a writer's time


class NoTotals(Exception):
    """The totals are gone, or are not those of the current version."""


def create(keys: Keys, meta: Mapping[str, str]) -> None:
    with transaction(keys, META) as opened:
        if opened.read([("EXISTS", META)])[0]:
            raise Conflict("the model exists already")
        writes = Writes(keys, keys.on_each("UNLINK", [CHANGES, JOURNAL, TOTALS]))
        writes.put(META, {**meta, "stamp": new_stamp(), "feed": "0"})
        writes.put(TOTALS, {totals.POSITION: b"0"})
        writes.add(("SADD", TABLES, META))
        opened.execute(writes)


def check(keys: Keys, expected: Stored) -> None:
    _compare(expected, keys.pipeline(_expecting(expected)))


def apply(keys: Keys, commit: Commit, trimming: "Trimming") -> dict[str, str | None]:
    """Give what was changed in `meta`."""
    replica, base = commit.replica, CommitId.of(commit.replica.meta.stored)
    with replica.lock:
        counts = _NewCounts(replica.tables, commit.delta or Delta.empty())
    meta = commit.meta.edits | {"version": str(commit.version + 1), "stamp": new_stamp()}
    entries = {
        CHANGES: Changes(meta=meta, counts=counts.entries).encode(),
        JOURNAL: Changes(cleared=commit.cleared, tables=commit.puts).encode(),
    }
    position = base.position + sum(map(len, entries.values())) + ENTRY_OVERHEAD
    meta["feed"] = str(position)
    floor = trimming.floor(position, replica.spec.budget)
    appending = [
        ("XADD", stream, "MINID", floor, f"{position}-0", "parent", base.stamp, "changes", entry)
        for stream, entry in entries.items()
    ]
    emptying: list[Command] = [("UNLINK", CHANGES), ("UNLINK", JOURNAL)]

    writes = None
    try:
        with transaction(keys, META) as opened:
            sizes = _read_and_check(keys, opened, commit, base, counts.held)
            writes = Writes(keys, (("UNLINK", table) for table in commit.cleared))
            writes.put_counts(counts.entries)
            for table, values in commit.puts.items():
                writes.put(table, values)
            filled = {table: entries > 0 for table, (entries, _) in counts.totals.items()}
            writes.add(*_listing(sizes, filled | _filled(opened, commit, sizes)))
            writes.put(TOTALS, totals.stored(counts.totals, counts.summary, position))
            writes.put(META, meta)
            if commit.erases:
                replies = opened.execute(writes.then(*emptying))
            else:
                replies = opened.execute(writes.then(*appending), may_fail=len(appending))
    except Full:
        if not (commit.frees and writes):
            raise
        # The streams are cut short, or their lists of deletions would take up the room they make.
        writes.add(*emptying)
        if not commit.erases:
            writes.add(*appending)
        writes.run_if("stamp", base.stamp)
        return meta
    if any(isinstance(reply, ResponseError) for reply in replies[-2:]):  # A stream was edited.
        keys.pipeline(emptying)
    return meta


class _NewCounts:
    """The values that a delta leaves, and what they do to the totals."""

    def __init__(self, tables: Tables, delta: Delta) -> None:
        self.entries, self.summary = Entries.of({}), None
        self.held: dict[str, tuple[int, int]] = {}  # each table's entries and their sum, before
        self.totals: dict[str, tuple[int, int]] = {}  # and after
        if delta:
            after = tables.sums(delta, before := tables.before(delta))
            self.summary = tables.summary_after(delta, before, after)
            self.entries = entries = tables.entries(delta, np.arange(len(delta)))
            held = tables.totals_at(delta.only(entries.values[entries.ends - 1]))
            before, entries.values = before[entries.values], after[entries.values]
            appeared = (entries.values != 0).astype(np.int64) - (before != 0)
            self.held = dict(zip(entries.keys, held[["cells", "sum"]].tolist(), strict=True))
            held["cells"] += sums(entries, appeared)
            held["sum"] += sums(entries, entries.values - before)
            self.totals = dict(zip(entries.keys, held[["cells", "sum"]].tolist(), strict=True))


def _read_and_check(
    keys: Keys,
    opened: Transaction,
    commit: Commit,
    base: CommitId,
    held: Mapping[str, tuple[int, int]],
) -> dict[str, int]:
    """Give the size of each table that the commit changes. Those of counts must be as `held`."""
    changed = list(dict.fromkeys([*held, *commit.cleared, *commit.puts]))
    expecting = _expecting(commit.expected)
    reads: list[Command] = [("HMGET", META, "stamp"), ("TYPE", TABLES), *expecting]
    reads += [("HLEN", table) for table in changed]
    reads += read_commands(TOTALS, [totals.POSITION])
    (stamp,), listing, *rest = opened.read(reads)
    replies = iter(rest)

    _compare(commit.expected, list(islice(replies, len(expecting))))
    if stamp != base.stamp.encode():
        raise Stale("another commit came first")
    sizes = dict(zip(changed, replies, strict=False))
    [[position]] = replies
    differing = [table for table, (entries, _) in held.items() if sizes[table] != entries]
    if listing == b"set" and position == b"%d" % base.position and not differing:
        return sizes
    if opened.read([("HMGET", META, "stamp")]) != [[stamp]]:  # The reads were not at one moment.
        raise Stale("another commit came first")
    if listing != b"set":
        raise keys.damaged(f"{TABLES} is {'gone' if listing == b'none' else 'not a set'}")
    if position != b"%d" % base.position:
        raise NoTotals
    raise edited(keys, differing[0], sizes[differing[0]], Total(*held[differing[0]]))


def _expecting(expected: Stored) -> list[Command]:
    return [c for table, values in expected.items() for c in read_commands(table, list(values))]


def _compare(expected: Stored, replies: list[list[bytes | None]]) -> None:
    found = chain(*replies)
    for table, values in expected.items():
        if list(islice(found, len(values))) != list(values.values()):
            raise Conflict(f"`{table}` is not as the commit expects")


def _filled(opened: Transaction, commit: Commit, sizes: Mapping[str, int]) -> dict[str, bool]:
    """Tell, of each table that is put or cleared, whether it will hold anything."""
    filled = dict.fromkeys(commit.cleared, False)
    for table, values in commit.puts.items():
        size = 0 if table in filled else sizes[table]
        filled[table] = size > len(values) or any(value is not None for value in values.values())
        if size and not filled[table]:  # Not all that it deletes need exist.
            found = chain(*opened.read(read_commands(table, list(values))))
            filled[table] = size > sum(value is not None for value in found)
    return filled


def _listing(sizes: Mapping[str, int], filled: Mapping[str, bool]) -> list[Command]:
    new = [table for table in filled if filled[table] and not sizes[table]]
    gone = [table for table in filled if not filled[table]]
    return in_chunks("SADD", TABLES, new) + in_chunks("SREM", TABLES, gone)


def store_totals(keys: Keys) -> Replica | None:
    """Store the totals of the counts as they are. Give the replica, or None after a race.

    The change stream gets no entry, so every replica is loaded again, with any edit that was made.
    """
    replica = refreshed(keys, None)
    base = CommitId.of(replica.meta.stored)
    meta = {"stamp": new_stamp(), "feed": str(base.position + 1)}
    writes = Writes(keys, [("UNLINK", TOTALS)])
    writes.put(TOTALS, totals.of(replica.tables, replica.calibration, base.position + 1))
    writes.put(META, meta)
    try:
        writes.run_if("stamp", base.stamp)
    except Stale:
        return None
    replica.update_meta(meta)
    return replica


class Lease:
    """The lease is for speed, not safety, so a writer that cannot have it goes ahead anyway.

    A writer asks for twice the time that its last turn took. If a slow writer's lease always ran
    out, the others' commits would make all its plans stale.
    """

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._lock, self._is_held = threading.RLock(), False
        self._seconds = LEASE_SECONDS

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._is_held:
                yield
                return
            expiry, self._is_held = self._take(), True
            began = time.monotonic()
            try:
                yield
            finally:
                self._is_held = False
                turn = time.monotonic() - began
                self._seconds = min(max(2 * turn, LEASE_SECONDS), MOST_LEASE_SECONDS)
                if time.monotonic() < expiry:
                    with suppress(Unavailable):
                        self._keys.call("UNLINK", LEASE)

    def _take(self) -> float:
        """Wait for the lease, and give the time at which it ends: 0 if it could not be had."""
        deadline = time.monotonic() + LEASE_SECONDS + MOST_LEASE_SECONDS
        with suppress(Full):
            while (asked_at := time.monotonic()) < deadline:
                if self._keys.call("SET", LEASE, "", "NX", "PX", int(1000 * self._seconds)):
                    return asked_at + self._seconds
                time.sleep(random.uniform(0.5, 1.5) * POLL_SECONDS)
        return 0.0


class Trimming:
    """Tells a writer the oldest position to keep in the streams.

    The streams keep a size that suits the model's budget. Under a backlog they keep the last few
    seconds too, so that a replica can keep up however fast the learners are.
    """

    def __init__(self) -> None:
        self._seen: deque[tuple[float, int]] = deque()  # when the streams were at some positions
        self._floor = 0  # the last that was given

    def floor(self, position: int, budget: int, *, at_rest: bool = False) -> int:
        now, seen = time.monotonic(), self._seen
        if seen and position < seen[-1][1]:  # The model was replaced, or Redis lost commits.
            seen.clear()
        if not seen or position > seen[-1][1]:
            seen.append((now, position))
        while len(seen) > 1 and seen[1][0] < now - LEAST_SECONDS:
            seen.popleft()
        floor = position - min(max(BYTES_PER_COUNT * budget, LEAST_BYTES), USUAL_BYTES)
        if not at_rest:
            floor = min(floor, seen[0][1] if seen[0][0] < now - LEAST_SECONDS else 0)
        self._floor = max(floor, position - MOST_BYTES, 0)
        return self._floor

    def raised_floor(self, position: int, budget: int, *, at_rest: bool) -> int | None:
        """Give the floor only if it has risen."""
        last, floor = self._floor, self.floor(position, budget, at_rest=at_rest)
        return floor if floor > last else None


class SummaryWriter:
    """Keeps recent what is stored for readers of part of a large model.

    The discounts of floods follow every commit. Top features get a small share of a writer's time.
    """

    def __init__(self, keys: Keys) -> None:
        self._keys, self._ranking = keys, TimeBudget(RANKING_TIME, least=1.0)
        self._is_behind, self._may_be_stored = False, True
        self._discounts: dict[bytes, bytes | None] = {}  # as this writer last stored them

    def note_change(self) -> None:
        self._is_behind = True

    def update(self, replica: Replica, *, at_once: bool) -> None:
        is_large = replica.tables.size >= totals.LARGE
        if not (is_large or self._may_be_stored):
            return
        ranks = self._is_behind and (at_once or not is_large or self._ranking.is_due)
        writes = Writes(self._keys)
        with replica.lock:
            discounts = totals.discounts(replica.tables, replica.calibration)
            if not ranks and discounts == self._discounts:
                return
            writes.put(TOTALS, discounts)
            if ranks:
                with self._ranking.spending():
                    writes.put(TOTALS, totals.top(replica.tables))
        with suppress(Stale, Unavailable):
            writes.run_if("epoch", replica.epoch)
            self._discounts = discounts
            if ranks:
                self._is_behind, self._may_be_stored = False, is_large
