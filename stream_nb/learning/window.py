"""Let only recent events count: the last so many, or those of the last so long.

The window is cut into about ten **slices**, numbered by time or by the events seen. The **horizon**
is the oldest slice that still counts. With `window = 1000`, slices are 100 events wide, and after
1,250 events the horizon is slice 2, so the last 1,050 count. The horizon moves first, and the
slices behind it are subtracted afterwards, so that nothing is added to a slice while it is going.

A window of time never follows the wall clock, so a backlog gives the counts that live labels would.
It follows **clocks**: lists of the last few times that records have carried.

    the window is by        the horizon moves                       in
    events                  as they are seen                        the batch's commit (`plan`)
    the spec's `time`       with one clock, of the latest events    the batch's commit (`plan`)
    Kafka's timestamps      with a clock for each partition         its own (`Trainer.tidy`)

To be subtracted, a slice must keep what its events added. Each commit stores its share as a
**part**: a delta, with its gains and with the losses that corrections bring. Parts are merged as
they pile up, so a slice takes little more room than its distinct counts.

So that no step is long, a merged part that is too large is split eight ways by its features'
hashes. Each piece goes to a **branch** of the slice, named by octal digits of those hashes:

    branch ""       the root, where every commit puts its part
    branch "3"      the features whose hashes have 3 as their first digit
    branch "35"     those of them with 5 next, if "3" has been split too

One **step** is one commit, which sums the parts of one branch. If the branch has children or is too
large, the sum is handed down to them. Otherwise it is stored as one part or, behind the horizon,
subtracted from the model, together with the next branches while that stays small. Parents go first,
so a loss always meets its gain before either goes.

Under `scope` there are no parts, and each scope has its own horizon: see `learning.scope_windows`.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_nb.counts import Delta
from stream_nb.kernels.ledger import LEARN
from stream_nb.kernels.types import Ints
from stream_nb.learning import pruning
from stream_nb.learning.labels import Origins
from stream_nb.learning.writer import Writer
from stream_nb.model.tables import Tables
from stream_nb.spec import milliseconds
from stream_nb.store.changes import Changes
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica
from stream_nb.store.schema import (
    CLOCKS,
    WINDOW,
    WINDOW_PARTS,
    WindowPart,
    damaged,
    part_key,
    partition_key,
)
from stream_nb.store.transfer import Transfer

SLICES_PER_WINDOW = 10
RECENT, TRUSTED = 5, 3  # A time is believed once three of a partition's last five have reached it.
EVENT_CLOCK = "time"  # Under the spec's `time` there is one clock, of the five latest.

Clocks = Mapping[str, list[int]]  # by partition, or under `EVENT_CLOCK`

LARGEST_PART, DEEPEST = 100_000, 5  # counts; digits in a branch's name
MOST_PARTS, WORTH_MERGING = 32, 150_000  # in one branch: parts, and their counts together


Parts = Mapping[str, WindowPart]
Branch = tuple[int, str]  # its slice and its digits


@dataclass(frozen=True)
class Window:
    """The window at one version and moment. A model with no window has a single slice, 0."""

    length: int  # in events or in milliseconds
    by_time: bool
    horizon: int
    seen: int  # events placed in a window of events
    now: int

    @classmethod
    def of(cls, replica: Replica, now: int) -> Self:
        window, meta = replica.spec.window, replica.meta
        length = milliseconds(window) if isinstance(window, str) else window or 0
        return cls(length, isinstance(window, str), meta.horizon, meta.seen, now)

    @property
    def width(self) -> int:
        return max(self.length // SLICES_PER_WINDOW, 1)

    @property
    def earliest(self) -> int:
        """The earliest time whose slice can be told from the 32 bits that the ledger keeps."""
        return max(self.now - 2**30 * self.width, 0)

    def times(self, timestamps: Ints) -> Ints:
        """Take a timestamp that is missing or in the future as now."""
        return np.where(timestamps < 0, self.now, timestamps.clip(self.earliest, self.now))

    def unwrapped(self, slices: Ints, seen: Ints | None = None) -> Ints:
        """Give whole slice numbers for the low 32 bits that the ledger keeps of them."""
        moment = self.now if self.by_time else self.seen if seen is None else seen
        current = moment // self.width
        return current + (slices.astype(np.int64) - current).astype(np.int32).astype(np.int64)

    def horizon_at(self, moment: int) -> int:
        """Give the horizon once the time, or the number of events seen, has reached this."""
        return max((moment - self.length) // self.width, self.horizon)

    def horizon_by(self, clocks: Clocks, behind: Callable[[], Collection[str]]) -> int:
        """Follow record time, but not past a partition that has records unread."""
        everywhere = [time for times in clocks.values() for time in times]
        if self.horizon_at(believed(everywhere)) == self.horizon:
            return self.horizon
        lagging = (clocks.get(name, []) for name in behind())
        return self.horizon_at(min(map(believed, [everywhere, *lagging])))


def write_clocks(commit: Commit, clocks: Clocks, origins: Origins, times: Ints) -> None:
    """Keep the times of each partition's last few records, which are its clock."""
    by_partition: dict[tuple[str, int], list[int]] = defaultdict(list)
    is_new = origins["action"] == LEARN  # The steps of an undo have the times of old records.
    columns = origins["topic"][is_new], origins["partition"][is_new], times[is_new]
    for topic, partition, time in zip(*(column.tolist() for column in columns), strict=True):
        by_partition[topic, partition].append(time)
    for (topic, partition), new in by_partition.items():
        name = partition_key(topic, partition)
        commit.put(CLOCKS, {name: [*clocks.get(name, []), *new[-RECENT:]][-RECENT:]})


def follow_events(
    commit: Commit, window: Window, clocks: Clocks, times: Sequence[int | None]
) -> int:
    """Keep the latest times that events have carried, in whatever order. Give the horizon."""
    held = clocks.get(EVENT_CLOCK, [])
    latest = latest_times(held, times, window.now)
    if latest != held:
        commit.put(CLOCKS, {EVENT_CLOCK: latest})
    return window.horizon_at(believed(latest))


def latest_times(held: list[int], times: Sequence[int | None], now: int) -> list[int]:
    return [min(time, now) for time in sorted([*held, *filter(None, times)])[-RECENT:]]


def believed(times: list[int]) -> int:
    """Give the latest time that several have reached, so that one wrong clock expires nothing."""
    return sorted(times)[-TRUSTED] if len(times) >= TRUSTED else 0


# Parts.


def write_part(commit: Commit, slice: int, delta: Delta, digits: str = "") -> None:
    """Make a commit keep what it adds to a slice."""
    if not len(delta):
        return
    replica, round = commit.replica, commit.replica.meta.round
    gains, losses = delta.only(delta.amounts > 0), -delta.only(delta.amounts < 0)
    name = part_key(slice, digits, replica.version + 1)
    commit.put(WINDOW, {name: WindowPart(slice, digits, len(delta), round)})
    commit.put(
        WINDOW_PARTS, {name: (_packed(replica.tables, gains), _packed(replica.tables, losses))}
    )
    if round and len(losses):
        # A count that falls to zero and comes back appears anew. It must then be younger than
        # both the gain and the loss, or only one of the two would be taken for pruned.
        pruning.start_round(commit)


def next_step(store: Store, replica: Replica) -> Commit:
    """Plan the step of the first branch that needs one. An empty commit means that none does."""
    branches = _branches(store)
    for (slice, digits), parts in branches.items():
        if slice < replica.meta.horizon or _has_piled_up(parts):
            return _step(store, replica, branches, (slice, digits))
    return Commit(replica)


def merge_all(writer: Writer) -> None:
    """Cancel every loss against its gain, so that no part names a feature that has gone.

    That takes one step for each branch. A step hands down only to branches that come later.
    """
    done: Branch = -1, ""
    while True:
        with writer.attempt() as replica:
            step = merging_step(writer.store, replica, done)
            if not step:
                return
            writer.send(step[0])
            done = step[1]


def merging_step(
    store: Store, replica: Replica, done: Branch, transfer: Transfer | None = None
) -> tuple[Commit, Branch] | None:
    """Plan the step of the branch after `done`, if there is one.

    With a `transfer`, it changes no counts, and a sum that stays goes under its new classes.
    """
    branches = _branches(store)
    branch = next((branch for branch in branches if branch > done), None)
    return (_step(store, replica, branches, branch, transfer), branch) if branch else None


def _branches(store: Store) -> dict[Branch, Parts]:
    """Give each branch's parts, with older slices first and parents before their children."""
    branches: dict[Branch, dict[str, WindowPart]] = defaultdict(dict)
    for name, part in store.read_all(WINDOW).items():
        branches[part.slice, part.branch][name] = part
    return {branch: branches[branch] for branch in sorted(branches)}


def _step(
    store: Store,
    replica: Replica,
    branches: Mapping[Branch, Parts],
    branch: Branch,
    transfer: Transfer | None = None,
) -> Commit:
    commit, (slice, digits) = Commit(replica), branch
    delta = _take(store, commit, branches[branch])
    if _has_children(branches, branch) or (len(delta) > LARGEST_PART and len(digits) < DEEPEST):
        next_digits = _digits(replica.tables, delta, len(digits))
        for digit in range(8):
            write_part(commit, slice, delta.only(next_digits == digit), f"{digits}{digit}")
    elif transfer:
        write_part(commit, slice, delta + transfer.delta(replica.tables, delta), digits)
    elif slice < replica.meta.horizon:
        commit.delta = -_with_the_next(store, commit, branches, branch, delta)
        pruning.note_rounds(commit)
        commit.meta.changes += 1
    else:
        write_part(commit, slice, delta, digits)
    return commit


def _with_the_next(
    store: Store, commit: Commit, branches: Mapping[Branch, Parts], branch: Branch, delta: Delta
) -> Delta:
    """Take more branches that have expired. Slices share most counts, which are then set once."""
    for later in [other for other in branches if other > branch][:SLICES_PER_WINDOW]:
        most = len(delta) + sum(part.counts for part in branches[later].values())
        has_expired = later[0] < commit.replica.meta.horizon
        if not has_expired or most > 1.5 * LARGEST_PART or _has_children(branches, later):
            break
        delta += _take(store, commit, branches[later])
    return delta


def _has_children(branches: Collection[Branch], branch: Branch) -> bool:
    slice, digits = branch
    return any(s == slice and d.startswith(digits) and d != digits for s, d in branches)


def _has_piled_up(parts: Parts) -> bool:
    sizes = [part.counts for part in parts.values()]
    is_worth_it = sum(sizes) >= max(WORTH_MERGING, 2 * max(sizes))
    return len(sizes) >= MOST_PARTS or is_worth_it


def _take(store: Store, commit: Commit, parts: Parts) -> Delta:
    """Delete some parts, and give their sum, less what has been pruned since."""
    tables, stored = commit.replica.tables, store.read(WINDOW_PARTS, parts)
    by_round: dict[int, list[Delta]] = defaultdict(list)
    for name, part in parts.items():
        try:
            gains, losses = (_unpacked(tables, packed) for packed in stored[name])
        except (KeyError, ValueError):
            raise damaged(WINDOW_PARTS.name, name.encode()) from None
        by_round[part.round] += [gains, -losses]
    commit.put(WINDOW, dict.fromkeys(parts))
    commit.put(WINDOW_PARTS, dict.fromkeys(parts))
    commit.frees = True

    current = by_round.pop(commit.replica.meta.round, [])
    older = {round: Delta.sum(deltas) for round, deltas in by_round.items()}
    if older:
        cells = Delta.sum([Delta(d.rows, d.columns, np.abs(d.amounts)) for d in older.values()])
        ages = pruning.CountAges.read(store, tables, cells)
        current += [ages.surviving(delta, round) for round, delta in older.items()]
    return Delta.sum(current)


def _digits(tables: Tables, delta: Delta, depth: int) -> Ints:
    """The numbers of events and the Gaussian sums get 7, so that they go last and together."""
    digests = tables.vocabulary.index.features["digest"][delta.rows]
    return np.where(tables.is_feature(delta), digests >> np.uint64(3 * depth) & np.uint64(7), 7)


def _packed(tables: Tables, delta: Delta) -> bytes:
    return Changes(counts=tables.amounts(delta)).encode() if len(delta) else b""


def _unpacked(tables: Tables, packed: bytes) -> Delta:
    entries = Changes.decode(packed).counts if packed else None
    return tables.delta(entries) if entries else Delta.empty()
