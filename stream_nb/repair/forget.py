"""Erase events from a model: their counts, and everything that holds a copy of their features.

The ledger has an entry for each event with an id. Taking out an entry's counts needs the event's
content, which the store keeps under `identity = "id"`, and otherwise only while the event is in the
sample or remembered. Failing those, the caller must give it.

An id does not lead to every event. Format 1 keyed its entries by id and content together, and an
event that had no id, or whose entry has dropped out, has no entry at all. Both kinds are counted,
so that "nothing under that id" is said only where it is known.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from stream_nb.counts.scopes import hashed, own_name, scope_name
from stream_nb.errors import BadEvent
from stream_nb.kernels.ledger import ERASE, OLD_KEY
from stream_nb.kernels.types import Ints, Mask, Records
from stream_nb.learning import pruning, quality, remembered, scope_windows
from stream_nb.learning.keys import NO_LABEL, LabelNumbers, as_names
from stream_nb.learning.labels import Details, LabelBatch, Labelled, Origin
from stream_nb.learning.ledger import LEDGER
from stream_nb.learning.trainer import Trainer
from stream_nb.learning.window import Window, merge_all
from stream_nb.model.events import Event, Events
from stream_nb.spec import Overrides
from stream_nb.store.memory import MemoryStore
from stream_nb.store.meta import Meta
from stream_nb.store.packed import OUTCOMES
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica
from stream_nb.store.schema import COUNTED, FORMAT, SAMPLE_EVENTS, WAITING

AT_ONCE = 1000  # events that one commit erases
PAGE = 100_000  # ledger entries that are read at once
ERASING = Origin(action=ERASE)


class Request(NamedTuple):
    """Every event under an id or, given the `event` as it was learned, only that one."""

    id: str  # qualified by any scope
    event: Mapping[str, Any] | None = None


class Traces(Struct):
    """What one model holds of a request."""

    model: str
    counts: list[str] = []  # the classes that it counts in, one for each content that it has had
    ledger: int = 0
    sample: int = 0
    outcomes: int = 0
    remembered: int = 0
    waiting: int = 0
    unknown_content: int = 0  # entries whose counts cannot be found without the event itself
    others: int = 0  # events under the same id with other content, which stay
    doubt: str | None = None  # why the event may be in the counts even after it is erased


class Findings(NamedTuple):
    traces: list[Traces]  # by request
    without_entry: int  # counted events that nothing leads to
    format_1: int  # counted events that only their id and their exact content lead to


def find(store: Store, requests: Sequence[Request]) -> Findings:
    """Write nothing. A model of format 1 is migrated only in a copy."""
    if store.replica().meta.format < FORMAT:
        store, original = MemoryStore(store.name), store
        store.backup.restore(original.backup.export(), overwrite=True)
    return _Search(store, requests).findings


def erase(store: Store, requests: Sequence[Request]) -> None:
    """Each step is harmless to repeat, so running it again finishes what a crash cut short."""
    search = _Search(store, requests)
    trainer, erasures = search.trainer, search.erasures.values()
    for is_packed in (True, False):
        alike = [each for each in erasures if bool(each.details.packed) == is_packed]
        for start in range(0, len(alike), AT_ONCE):
            _take_out(trainer, LabelBatch.of(alike[start : start + AT_ONCE]))
    if search.remembered:
        store.remembered.delete(search.remembered)
    if trainer.replica.spec.window:
        settle = scope_windows.expire_all if trainer.replica.spec.scope else merge_all
        settle(trainer.writer)
    trainer.writer.commit(lambda replica: _last_step(search, replica))


def ledger_pages(store: Store, meta: Meta) -> Iterator[Records]:
    """Read every entry that has a key, with no index."""
    span = LEDGER.span(meta)
    for start in span[::PAGE]:
        positions = np.arange(start, min(start + PAGE, span.stop))
        entries = LEDGER.read(store, span, positions).at(positions)
        yield _renumbered(store, entries[entries["key"] > 0])


class _Waiting(Struct):
    id: str


def waiting_labels(store: Store) -> dict[str, list[str]]:
    """Name the labels that wait, by their events' ids."""
    by_id = defaultdict[str, list[str]](list)
    for name, text in store.read_all(WAITING).items():
        by_id[msgspec.json.decode(text, type=_Waiting).id].append(name)
    return by_id


class _Content(NamedTuple):
    """One content of an event, and the label that erases it."""

    fingerprint: int  # not salted
    erasure: Labelled


class _Search:
    """Finds all the requests in one pass over the ledger, and notes what is to be erased."""

    def __init__(self, store: Store, requests: Sequence[Request]) -> None:
        self._store, self.trainer = store, Trainer(store, Overrides(), judges=False)
        self.erasures: dict[int, Labelled] = {}  # by ledger key
        self.uncounted: list[int] = []  # the keys of entries that hold no counts and no content
        self.remembered: list[str] = []
        self.waiting: list[str] = []

        ids = [self._spelled(request.id) for request in requests]
        self._scored = remembered.recall(store, self.trainer.replica.spec, ids, None)
        self._labels = LabelNumbers()
        self._outcomes = Counter(self.trainer.state.rows(OUTCOMES)["key"].tolist())
        self._waiting = waiting_labels(store)
        self._keys, self._without_entry, self._format_1 = self._read_ledger(ids)

        given = [
            None if each.event is None else self._contents(id, each.event)
            for id, each in zip(ids, requests, strict=True)
        ]
        self._asked = {key for contents in given for key in contents or ()}
        traces = list(map(self._trace, ids, given))
        without_entry = sum(self._without_entry[scope] for scope in set(map(self._scope_of, ids)))
        self.findings = Findings(traces, without_entry, self._format_1)

    def are_counted(self, entries: Records) -> Mask:
        """An entry that was retracted, or has left the window, holds no counts."""
        window = Window.of(self.trainer.replica, self.trainer.clock())
        if window.length and self.trainer.replica.spec.scope:
            return scope_windows.are_counted(self._store, window, entries)
        counted: Mask = entries["label"] != NO_LABEL
        if window.length:
            counted &= window.unwrapped(entries["slice"]) >= window.horizon
        return counted

    def _scope_of(self, name: str) -> str:
        """Give an id's or a class's scope, which in a plain model is ""."""
        return scope_name(name) if self.trainer.replica.spec.scope else ""

    def _blank(self, id: str) -> Event:
        return Event(id, [None] * len(self.trainer.replica.spec.fields), self._scope_of(id) or None)

    def _sample_names(self, id: str, fingerprints: Ints) -> list[bytes]:
        """Spell some of an id's contents as `sample.salted` does."""
        scope = self._scope_of(id)
        return as_names(fingerprints + hashed([scope]) if scope else fingerprints)

    def _spelled(self, typed: str) -> str:
        """An id that this model could not have read is one that it does not hold."""
        reader = self.trainer.reader
        with suppress(BadEvent):
            return reader.id(reader.id_parts(typed)) or typed
        return typed

    def _read_ledger(self, ids: Sequence[str]) -> tuple[dict[str, list[int]], Counter[str], int]:
        """Give each id's keys. Count the two kinds of event that no id leads to, one by scope."""
        tags, by_tag = hashed(ids).astype(np.uint32), defaultdict[int, list[int]](list)
        by_label, format_1 = Counter[int](), 0
        for entries in ledger_pages(self._store, self.trainer.replica.meta):
            counted = entries[self.are_counted(entries)]
            labels, times = np.unique(counted["label"], return_counts=True)
            by_label.update(dict(zip(labels.tolist(), times.tolist(), strict=True)))
            format_1 += len(counted[(counted["flags"] & OLD_KEY > 0) & (counted["id"] == 0)])
            for tag, key in entries[np.isin(entries["id"], tags)][["id", "key"]].tolist():
                by_tag[tag].append(key)
        keys = {id: by_tag[tag] for id, tag in zip(ids, tags.tolist(), strict=True)}
        self._labels, without_entry = LabelNumbers.read(self._store), Counter[str]()
        for label, events in self.trainer.replica.tables.classes.items():
            without_entry[self._scope_of(label)] += events
        for number, events in by_label.items():
            without_entry[self._scope_of(self._labels.labels[number - 1])] -= events
        return keys, +without_entry, format_1

    def _trace(self, id: str, given: dict[int, _Content] | None) -> Traces:
        found, ledger = Traces(self._store.name), self.trainer.state.ledger
        keys, contents, is_scored = set(self._keys[id]), self._stored(id), id in self._scored
        if self.trainer.replica.spec.identity == "id":
            keys = set(contents)
        else:
            scored = self._contents(id, self._scored[id].event) if is_scored else {}
            contents |= scored | (given or {})
            keys |= set(contents)
            if given is not None:
                others = np.count_nonzero(ledger.entries(_as_keys(keys - self._asked))["key"])
                found.others = int(others or (is_scored and self._asked.isdisjoint(scored)))
                is_scored, keys = not given.keys().isdisjoint(scored), set(given)

        entries = ledger.entries(_as_keys(keys))
        entries = entries[entries["key"] > 0]
        self._note(id, found, entries, contents)
        if is_scored:
            found.remembered = 1
            self.remembered.append(id)
        if not found.others:  # A waiting label has no content, so it may be another event's.
            found.waiting = len(self._waiting[id])
            self.waiting += self._waiting[id]
        found.doubt = self._doubt(id, found, is_given=given is not None)
        return found

    def _note(
        self, id: str, found: Traces, entries: Records, contents: Mapping[int, _Content]
    ) -> None:
        if entries["label"].max(initial=0) > len(self._labels):
            self._labels = LabelNumbers.read(self._store)
        entries["label"] = self._labels.current(entries["label"])
        sampled = []
        for entry, is_counted in zip(entries, self.are_counted(entries), strict=True):
            key = int(entry["key"])
            if key in contents:
                self.erasures[key] = contents[key].erasure
            elif is_counted:
                found.unknown_content += 1
                continue
            else:
                self.uncounted.append(key)
            if is_counted:
                [label] = self._labels.names(np.array([entry["label"]]))
                found.counts.append(own_name(label) if self._scope_of(id) else label)
                sampled.append(contents[key].fingerprint)
            found.ledger += 1
            found.outcomes += self._outcomes[key]
        if sampled:
            names = self._sample_names(id, _as_keys(sampled))
            found.sample = len(self._store.read(SAMPLE_EVENTS, names))

    def _doubt(self, id: str, found: Traces, *, is_given: bool) -> str | None:
        give = "Pass the event as it was learned, with --event or --events"
        if found.unknown_content:
            return f"learned it with content that it does not store, so those counts stay. {give}"
        if found.ledger:
            return None
        if found.others and not found.remembered:
            return f"holds that id only with content that --event does not match. {give}"
        if self._format_1:
            exact = "its exact content, which --event does not match" if is_given else "its content"
            return (
                f"may hold it among the {self._format_1:,} events that version 0.1.0 learned, "
                f"since each is found only by {exact}. {give}"
            )
        if without_entry := self._without_entry[self._scope_of(id)]:
            return (
                f"may hold it among {without_entry:,} events that had no id, or whose ledger "
                "entries have dropped out. Only `undo`, or learning anew without it, removes those"
            )
        return None

    def _stored(self, id: str) -> dict[int, _Content]:
        """Give the contents that the store keeps for an id's entries, by key."""
        tables, own = self.trainer.replica.tables, hashed([id])
        blank, keys = self._blank(id), _as_keys(self._keys[id])
        if tables.spec.identity == "id":
            packed = list(self._store.read(COUNTED, as_names(own)).values())
            fingerprint = int(tables.fingerprints(tables.unpack(packed))[0]) if packed else 0
            erasure = Labelled(blank, None, Details(bare=True), ERASING)
            return {int(own[0]): _Content(fingerprint, erasure)}
        counted = self._store.read(COUNTED, as_names(keys))
        sample_names = self._sample_names(id, keys ^ own)
        sampled, contents = self._store.read(SAMPLE_EVENTS, sample_names), {}
        for key, name, in_sample in zip(keys, as_names(keys), sample_names, strict=True):
            if content := counted.get(name) or sampled.get(in_sample):
                erasure = Labelled(blank, None, Details(packed=content), ERASING)
                contents[int(key)] = _Content(int(key ^ own[0]), erasure)
        return contents

    def _contents(self, id: str, data: Mapping[str, Any]) -> dict[int, _Content]:
        """Give an event under each key that it may have: this format's, and that of format 1."""
        tables, ledger = self.trainer.replica.tables, self.trainer.state.ledger
        try:
            event = Event(id, self.trainer.reader.event(data).content)
        except BadEvent:  # It suits another model, or was remembered under another spec.
            return {}
        bag = tables.encode([event], learn=True)
        fingerprints, contents = tables.fingerprints(bag), {}
        fingerprint, own_key = int(fingerprints[0]), int(hashed([id])[0] ^ fingerprints[0])
        for key in ledger.keys_of(Events.only(event), fingerprints)[1].tolist():
            contents[key] = _Content(fingerprint, Labelled(event, None, origin=ERASING))
        if own_key not in contents:
            blank, [packed] = self._blank(id), tables.pack(bag, [0])
            erasure = Labelled(blank, None, Details(packed=packed), ERASING)
            contents[own_key] = _Content(fingerprint, erasure)
        return contents


def _take_out(trainer: Trainer, erasures: LabelBatch) -> None:
    while True:
        with trainer.writer.attempt():
            planned = trainer.plan(erasures)
            # Other learners must read the ledger anew, since entries have lost their keys.
            planned.commit.erases = planned.commit.frees = True
            trainer.commit(planned)
            return


def _last_step(search: _Search, replica: Replica) -> Commit:
    """Delete the entries that hold no counts, the waiting labels and the history of commits."""
    commit, tables, state = Commit(replica), replica.tables, search.trainer.state
    commit.erases = commit.frees = True
    commit.put(WAITING, dict.fromkeys(search.waiting))
    entries = _renumbered(search.trainer.store, state.ledger.entries(_as_keys(search.uncounted)))
    keys = entries["key"][(entries["key"] > 0) & ~search.are_counted(entries)]
    if len(keys):
        state.ledger.unlist(commit, keys)
        rows = state.rows(OUTCOMES)
        quality.update(commit, rows, rows[:0], keys, np.full(len(keys), NO_LABEL))
    if not replica.spec.formula.reversible:  # A weight stays when its feature's counts go.
        unused = tables.cells(np.flatnonzero(tables.row_counts() == 0))
        commit.delta = -unused.only(tables.is_feature(unused))
        pruning.note_rounds(commit)
    return commit


def _renumbered(store: Store, entries: Records) -> Records:
    """An entry whose class was retired then reads as one that was retracted."""
    entries["label"] = LabelNumbers.read(store).current(entries["label"])
    return entries


def _as_keys(keys: Sequence[int] | set[int]) -> Ints:
    return np.array(sorted(set(keys)), np.uint64)
