"""Under `scope`, give each scope a window of its own, so that none can expire another's events.

Slices and horizons are as `learning.window` describes, but a scope has its own horizon, its own
count of events seen and its own clock. The horizon moves in the commit that learns its labels.

One batch may touch thousands of scopes, with an event or two in each. So a slice keeps no sums. It
keeps the packed events, and a correction takes its event straight out of there:

    window:scopes   scope                       its `Progress`
    window:events   scope, slice, fingerprint   a `Kept`: one content, and the labels that it has
    window:order    scope, slice, place         that fingerprint, so that a slice can be listed
    window:due      scope                       nothing: it has slices behind its horizon

A scope is named by its hash there, and a label by its number. No commit reads or writes anything of
a scope that it does not change.
"""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np

from stream_nb.counts import Delta
from stream_nb.counts.scopes import hashed, scope_name
from stream_nb.kernels.types import Ints, Mask, Records
from stream_nb.learning import pruning
from stream_nb.learning.contents import ContentPool
from stream_nb.learning.keys import NO_LABEL, LabelNumbers, as_names
from stream_nb.learning.window import Window, believed, latest_times
from stream_nb.learning.writer import Writer
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica
from stream_nb.store.schema import (
    LABEL_NUMBERS,
    WINDOW_DUE,
    WINDOW_EVENTS,
    WINDOW_ORDER,
    WINDOW_SCOPES,
    Kept,
    Progress,
    damaged,
)

STEP = 1000  # events that one commit expires or looks over

_key = struct.Struct("<8sqQ").pack  # a scope, a slice, and a fingerprint or a place


class ScopeWindows:
    """The windows of some scopes, given by their hashes. Planning a commit changes them."""

    def __init__(self, store: Store, window: Window, scopes: Ints) -> None:
        self._store, self._window = store, window
        self._hashes, self.numbers = np.unique(scopes, return_inverse=True)  # for each one given
        self._names = as_names(self._hashes)
        stored = store.read(WINDOW_SCOPES, self._names)
        self._progress = [stored.get(name) or Progress() for name in self._names]
        self.seen = np.array([each.seen for each in self._progress], np.int64)

    def of(self, place: int) -> Window:
        """Give the window of one of the scopes that were given."""
        progress = self._progress[self.numbers[place]]
        return replace(self._window, horizon=progress.horizon, seen=progress.seen)

    def horizons(self, scopes: Ints) -> Ints:
        """Give the horizon for each of some hashes, or 0 if it is not of these scopes."""
        at = self._hashes.searchsorted(scopes)
        horizons = np.array([*(each.horizon for each in self._progress), 0])[at]
        return np.where(np.append(self._hashes, np.uint64(0))[at] == scopes, horizons, 0)

    def slices(self, scopes: Ints, stored: Ints) -> tuple[Ints, Mask]:
        """Give whole numbers for some slices of these scopes, and tell which still count."""
        slices = self._window.unwrapped(stored, self.seen[self._hashes.searchsorted(scopes)])
        return slices, slices >= self.horizons(scopes)

    def advance(self, times: Sequence[int | None]) -> None:
        """Follow `seen`, or else a time for each scope that was given."""
        window, by_scope = self._window, defaultdict[int, list[int | None]](list)
        for number, time in zip(self.numbers.tolist(), times, strict=False):
            by_scope[number].append(time)
        for number, seen in enumerate(self.seen.tolist()):
            progress = self._progress[number]
            progress.seen = moment = seen
            if window.by_time:
                progress.clock = latest_times(progress.clock, by_scope[number], window.now)
                moment = believed(progress.clock)
            progress.horizon = max(progress.horizon, window.horizon_at(moment))

    def write(
        self, commit: Commit, pool: ContentPool, numbers: LabelNumbers, moves: Records, slices: Ints
    ) -> None:
        """Make a commit keep the events that enter slices, and drop those that leave."""
        scopes = self._hashes.searchsorted(numbers.scopes()[moves["label"]]).tolist()
        fingerprints = pool.fingerprints[moves["content"]].tolist()
        spots = list(zip(scopes, slices.tolist(), fingerprints, strict=True))
        keys = [_key(self._names[scope], slice, content) for scope, slice, content in spots]
        kept, order = self._store.read(WINDOW_EVENTS, set(keys)), dict[bytes, int | None]()
        columns = moves[["label", "round", "sign"]].tolist(), pool.pack(moves["content"])
        for key, spot, (label, round, sign), packed in zip(keys, spots, *columns, strict=True):
            scope, slice, fingerprint = spot
            if key not in kept:
                sizes = self._progress[scope].sizes
                kept[key] = Kept(sizes.get(slice, 0), packed, [])
                sizes[slice] = kept[key].place + 1
            _move(kept[key], label, round, sign, numbers)
            place = _key(self._names[scope], slice, kept[key].place)
            order[place] = fingerprint if kept[key].copies else None
        commit.put(WINDOW_EVENTS, {key: k if k.copies else None for key, k in kept.items()})
        commit.put(WINDOW_ORDER, order)
        by_name = zip(self._names, self._progress, strict=True)
        begun = {name: each for name, each in by_name if each.seen or each.sizes or each.horizon}
        commit.put(WINDOW_SCOPES, begun)
        commit.put(WINDOW_DUE, {name: b"" for name, each in begun.items() if each.expired})


def _move(kept: Kept, label: int, round: int, sign: int, numbers: LabelNumbers) -> None:
    """An undo does not know the round of an event with no id, so any will do for one to leave."""
    if sign > 0 and not kept.copies:
        kept.copies = [(label, round, 1)]
        return
    copies = Counter[tuple[int, int]]()
    for stored, since, count in kept.copies:
        if stored > len(numbers):
            raise damaged(LABEL_NUMBERS.name)
        copies[int(numbers.current(np.array(stored))), since] += count
    if sign < 0 and (label, round) not in copies:
        round = next((since for other, since in copies if other == label), round)
    copies[label, round] += sign
    kept.copies = [(*key, count) for key, count in copies.items() if key[0] and count > 0]


def are_counted(store: Store, window: Window, entries: Records) -> Mask:
    """Tell which of the ledger's entries have a label, and are within their scopes' windows."""
    labels, of_entry = np.unique(entries["label"], return_inverse=True)
    names = store.read(LABEL_NUMBERS, labels.tolist())
    scopes = hashed([scope_name(names.get(label, "")) for label in labels.tolist()])
    _, counted = ScopeWindows(store, window, scopes).slices(scopes[of_entry], entries["slice"])
    return np.asarray(counted & (entries["label"] != NO_LABEL))


def next_step(store: Store, replica: Replica) -> Commit:
    """Plan to subtract some events that have expired. An empty commit means that none has."""
    commit, places = Commit(replica), list[bytes]()
    due = sorted(set(islice(chain.from_iterable(store.scan(WINDOW_DUE)), STEP)))
    stored = store.read(WINDOW_SCOPES, due)
    for name in due:
        progress = stored.get(name) or Progress()
        for slice in progress.expired:
            size = progress.sizes.pop(slice)
            left = max(size - (STEP - len(places)), 0)
            places += [_key(name, slice, place) for place in range(left, size)]
            if left:
                progress.sizes[slice] = left
        commit.put(WINDOW_SCOPES, {name: stored.get(name)})
        if progress.expired:
            break
        commit.put(WINDOW_DUE, {name: None})
    commit.frees = True
    if events := _read(store, places):
        _delete(commit, events)
        commit.delta = -_counts(store, replica, list(events.values()))
        pruning.note_rounds(commit)
        commit.meta.changes += len(events)
    return commit


def expire_all(writer: Writer) -> None:
    """Take all the steps, so that nothing is kept of an event that no longer counts."""
    while not writer.commit(partial(next_step, writer.store)).is_empty:
        pass


def sweep(store: Store, commit: Commit, scope: int, done: int) -> int:
    """Drop the events of retired classes from a scope's next places. Count the places read."""
    name = scope.to_bytes(8, "little")
    sizes = store.read(WINDOW_SCOPES, [name]).get(name, Progress()).sizes
    everywhere = ((slice, place) for slice in sorted(sizes) for place in range(sizes[slice]))
    places = [_key(name, *spot) for spot in islice(everywhere, done, done + STEP)]
    events = _read(store, places)
    names = _names(store, events.values())
    _delete(commit, {key: k for key, k in events.items() if not any(names[c[0]] for c in k.copies)})
    return len(places)


def end(commit: Commit, scope: int) -> None:
    """Delete what is left of a scope's window once all its classes are retired and swept."""
    name = scope.to_bytes(8, "little")
    commit.put(WINDOW_SCOPES, {name: None})
    commit.put(WINDOW_DUE, {name: None})


def _beside(key: bytes, number: int) -> bytes:
    """Give another key of the same scope and slice."""
    return key[:-8] + number.to_bytes(8, "little")


def _read(store: Store, places: Sequence[bytes]) -> dict[bytes, Kept]:
    """Give the events that are still at some places."""
    order = store.read(WINDOW_ORDER, places)
    events = store.read(WINDOW_EVENTS, map(_beside, order, order.values()))
    if len(events) < len(order):
        raise damaged(WINDOW_EVENTS.name)
    return events


def _delete(commit: Commit, events: Mapping[bytes, Kept]) -> None:
    commit.put(WINDOW_EVENTS, dict.fromkeys(events))
    commit.put(WINDOW_ORDER, {_beside(key, kept.place): None for key, kept in events.items()})


def _names(store: Store, events: Iterable[Kept]) -> dict[int, str]:
    """Give what the events' labels are called now, which is "" if they have been retired."""
    labels = {label for kept in events for label, _, _ in kept.copies}
    names = store.read(LABEL_NUMBERS, labels)
    if len(names) < len(labels):
        raise damaged(LABEL_NUMBERS.name)
    return names


def _counts(store: Store, replica: Replica, events: Sequence[Kept]) -> Delta:
    """Give what some events added to the model, less what has been pruned since."""
    tables, names = replica.tables, _names(store, events)
    by_round = defaultdict[int, list[tuple[int, str, int]]](list)
    for place, kept in enumerate(events):
        for label, round, copies in kept.copies:
            if names[label]:
                by_round[round].append((place, names[label], copies))
    bag = tables.unpack([kept.content for kept in events])
    deltas = {r: tables.count(bag, *zip(*moves, strict=True)) for r, moves in by_round.items()}
    current, ages = deltas.pop(replica.meta.round, Delta.empty()), pruning.ALL_OLD
    if deltas:
        ages = pruning.CountAges.read(store, tables, Delta.sum(list(deltas.values())))
    return Delta.sum([current, *map(ages.surviving, deltas.values(), deltas)])
