"""Read all that the plan of one batch depends on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_nb.counts.bag import NONE
from stream_nb.counts.scopes import hashed
from stream_nb.kernels.ledger import HELD, LEARN, NOTHING
from stream_nb.kernels.types import Ints, Mask, Records
from stream_nb.learning import sample
from stream_nb.learning.contents import ContentPool, first_alike, number_by_id
from stream_nb.learning.file_rows import FileRows, Rows
from stream_nb.learning.keys import NO_LABEL, LabelNumbers, as_names
from stream_nb.learning.labels import LabelBatch
from stream_nb.learning.ledger import Ledger, Lookup
from stream_nb.learning.pruning import ALL_OLD, CountAges
from stream_nb.learning.scope_windows import ScopeWindows
from stream_nb.learning.window import Clocks, Window
from stream_nb.store.packed import OUTCOMES, Buckets
from stream_nb.store.protocol import Store
from stream_nb.store.replica import Replica
from stream_nb.store.schema import CLOCKS, COUNTED, damaged


@dataclass(frozen=True, slots=True)
class State:
    """One version of the model, as far as a batch of labels concerns it."""

    replica: Replica
    window: Window  # with the time
    clocks: Clocks
    scope_windows: ScopeWindows | None  # of the batch's labels, under `scope` and a window
    stored_labels: int  # how many of `numbers` the store has
    numbers: LabelNumbers
    labels: Ints  # by label: its number
    actions: Ints  # by label
    pool: ContentPool
    contents: Ints  # by label: its content's number in the pool
    ledger: Lookup
    held: Ints  # by slot: the content that the ledger's entry counts
    misses: Mask  # by label: it retracts an id that the ledger knows only with other content
    crowded: Mask  # by label: the ledger has no room for a new event of its scope
    ages: CountAges  # of the counts that may be taken out
    file_rows: Rows | None
    sample: Records | None  # None if none is kept
    frequent: Ints  # the fingerprints that have come often of late, if the sample is to keep those
    outcomes: Records | None  # None if labels are not judged


class StateReader:
    """Keeps what it has read of one replica's history, and reads again only what has changed."""

    def __init__(self, store: Store, replica: Replica) -> None:
        self._store, self.replica = store, replica
        self.ledger, self.file_rows = Ledger(store, replica), FileRows(store, replica)
        self._numbers, self._recent = LabelNumbers(), sample.RecentContents()
        self._transfers = 0  # that the model had begun when its label numbers were read
        self._rows: dict[str, tuple[int, Records]] = {}  # by table, with their version

    def read(self, batch: LabelBatch, now: int, *, judges: bool) -> State:
        replica, spec = self.replica, self.replica.spec
        if spec.scope and self._transfers != replica.meta.transfers:  # Keys may have been erased.
            self.ledger = Ledger(self._store, replica)
            self.file_rows = FileRows(self._store, replica)
        window, pool = Window.of(replica, now), ContentPool.of(replica.tables, batch)
        lookup = self.ledger.look_up(batch.events, pool.fingerprints)
        file_rows = self.file_rows.look_up(batch, pool.fingerprints)
        numbers = self._label_numbers(batch, lookup, judges)
        lookup.entries["label"] = numbers.current(lookup.entries["label"])
        numbered = numbers.of(batch.labels)
        actions = batch.origins["action"].astype(np.int8)

        contents: Ints = np.arange(len(batch))
        held, misses = lookup.first, np.zeros(len(batch), bool)
        if spec.keeps_contents:
            pool, contents, held = self._read_counted(pool, batch, lookup)
        if not spec.is_repeatable:
            contents = first_alike(pool, lookup.slots, contents, held)
        if spec.identity != "id":
            misses = self._misses(lookup, numbered)
        frequent = NONE
        if spec.formula.resists_floods:
            about = np.where(contents == HELD, np.append(held, 0)[lookup.slots], contents)
            fingerprints = pool.fingerprints[about.clip(0)]
            frequent = self._recent.frequent(sample.salted(fingerprints, numbered, numbers, spec))
        scope_windows = None
        if spec.scope and spec.window:
            scope_windows = ScopeWindows(self._store, window, hashed(batch.events.scopes))
        has_outcomes = judges or replica.meta.changed_in(OUTCOMES.table)
        return State(
            replica=replica,
            window=window,
            clocks=self._store.read_all(CLOCKS) if window.by_time and not spec.scope else {},
            scope_windows=scope_windows,
            stored_labels=len(self._numbers),
            numbers=numbers,
            labels=numbered,
            actions=actions,
            pool=pool,
            contents=contents,
            ledger=lookup,
            held=held,
            misses=misses,
            crowded=self.ledger.crowded_out(batch.events, lookup, numbers, now)
            & (actions == LEARN),
            ages=self._read_ages(window, pool, lookup, held, numbers, numbered, actions),
            file_rows=file_rows,
            sample=self.rows(sample.SAMPLE) if sample.is_kept(spec) else None,
            frequent=frequent,
            outcomes=self.rows(OUTCOMES) if has_outcomes else None,
        )

    def counted_ids(self, ids: Sequence[str]) -> set[str]:
        """Tell which ids the store holds content for, so that a label needs nothing more."""
        if not ids or self.replica.spec.identity != "id":
            return set()
        names = as_names(hashed(ids))
        found = self._store.read(COUNTED, names)
        return {id for id, name in zip(ids, names, strict=True) if name in found}

    def rows(self, buckets: Buckets) -> Records:
        name, version = buckets.table.name, self.replica.meta.changed_in(buckets.table)
        if name not in self._rows or self._rows[name][0] != version:
            self.keep(buckets, buckets.read(self._store))
        return self._rows[name][1]

    def keep(self, buckets: Buckets, rows: Records | None) -> None:
        """Note the rows that the replica's version has, as after committing them."""
        if rows is not None:
            self._rows[buckets.table.name] = self.replica.meta.changed_in(buckets.table), rows

    def _label_numbers(self, batch: LabelBatch, lookup: Lookup, judges: bool) -> LabelNumbers:
        highest = int(lookup.entries["label"].max(initial=0))  # It may be newer than the replica.
        meta = self.replica.meta
        if self._transfers != meta.transfers:
            self._numbers, self._transfers = LabelNumbers(), meta.transfers
        self._numbers = self._numbers.read_on(self._store, max(highest, meta.label_count))
        if self._numbers and self.replica.spec.scope:
            self._numbers.scopes()  # so that the batch's numbers have them already
        guesses = [each.served[0] for each in batch.details if each.served] if judges else []
        return self._numbers.including([*batch.labels, *guesses])

    def _read_counted(
        self, pool: ContentPool, batch: LabelBatch, lookup: Lookup
    ) -> tuple[ContentPool, Ints, Ints]:
        known = np.flatnonzero(lookup.positions >= 0)
        names = as_names(lookup.keys[known])
        found = self._store.read(COUNTED, names)
        stored = {
            s: found[name] for s, name in zip(known.tolist(), names, strict=True) if name in found
        }
        held = np.full(len(lookup.keys), NOTHING)
        held[list(stored)] = len(batch) + np.arange(len(stored))
        if lookup.entries["label"][held == NOTHING].any():
            raise damaged(COUNTED.name)
        return *number_by_id(pool, batch, lookup.slots, stored, self.replica.spec), held

    def _misses(self, lookup: Lookup, labels: Ints) -> Mask:
        misses: Mask = (labels == NO_LABEL) & (lookup.slots >= 0)
        if misses.any():
            labelled = (labels != NO_LABEL) & (lookup.slots >= 0)
            is_known = lookup.entries["label"] != NO_LABEL
            is_known[lookup.slots[labelled]] = True
            misses &= ~(is_known | (lookup.positions >= 0))[lookup.slots]
        if misses.any():
            ids = lookup.ids[misses]
            misses[misses] = self.ledger.has_ids(ids) | np.isin(ids, lookup.ids[labelled])
        return misses

    def _read_ages(
        self,
        window: Window,
        pool: ContentPool,
        lookup: Lookup,
        held: Ints,
        numbers: LabelNumbers,
        labels: Ints,
        actions: Ints,
    ) -> CountAges:
        """Read the counts' ages for each event from before a pruning that may be taken out."""
        entries, round = lookup.entries, self.replica.meta.round
        may_leave = (entries["label"] != NO_LABEL) & (entries["round"] < round)
        if may_leave.any() and not (window.by_time or actions.any()):
            rows = np.flatnonzero(lookup.slots >= 0)
            slots, fingerprints = lookup.slots[rows], pool.fingerprints
            differs = (labels[rows] != entries["label"][slots]) | (
                fingerprints[rows] != fingerprints[held[slots]]
            )
            may_leave &= np.bincount(slots, differs, len(entries)) > 0
        if not may_leave.any():
            return ALL_OLD
        contents, names = held[may_leave], numbers.names(entries["label"][may_leave])
        delta = pool.count(contents, names, np.ones(len(contents), np.int64))
        return CountAges.read(self._store, pool.tables, delta)
