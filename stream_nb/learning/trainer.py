"""Read, plan and commit: the one learning path, for the library, `train` and Kafka alike."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

import numpy as np
from msgspec.structs import replace

from stream_nb.errors import BadEvent, Conflict, Reason, Stale
from stream_nb.learning import ledger, sample, scope_windows
from stream_nb.learning.fitter import Fitter
from stream_nb.learning.keys import LabelNumbers
from stream_nb.learning.labels import LabelBatch, LabelReader
from stream_nb.learning.ledger import LEDGER
from stream_nb.learning.plan import Plan, Tally, plan
from stream_nb.learning.pruning import Pruner
from stream_nb.learning.setup import open_model
from stream_nb.learning.state import StateReader
from stream_nb.learning.transfer import TransferSteps
from stream_nb.learning.window import Window, next_step
from stream_nb.learning.writer import Writer
from stream_nb.model.classes import RETIRED
from stream_nb.model.events import EventReader
from stream_nb.spec import Overrides
from stream_nb.store.packed import OUTCOMES
from stream_nb.store.protocol import Commit, Store, now
from stream_nb.store.replica import Replica
from stream_nb.store.schema import CLOCKS, SAMPLE_QUALITY

MOST_LABELS = 32_768  # in one commit
STEP_SECONDS = 0.25  # of expiring and pruning, after which learning has its turn again

Clock = Callable[[], int]
"""Gives the time, in milliseconds since 1970."""


class Trainer:
    """With `judges`, it tests new labels before learning them, for live quality.

    With `remembers`, its caller looks for the events of bare labels among those remembered.
    With `as_taught`, labels that differ in case or spacing stay apart.
    """

    labels: LabelReader
    _state: StateReader

    def __init__(
        self,
        store: Store,
        overrides: Overrides,
        *,
        judges: bool = True,
        remembers: bool = False,
        as_taught: bool = False,
        clock: Clock = now,
    ) -> None:
        self.store, self.clock, self.tally = store, clock, Tally()
        self._overrides, self.judges, self._remembers = overrides, judges, remembers
        self._as_taught = as_taught
        self._begin(open_model(store, overrides))

    @property
    def replica(self) -> Replica:
        return self.writer.replica

    @property
    def reader(self) -> EventReader:
        return self.labels.events

    @property
    def state(self) -> StateReader:
        """A reloaded replica may have another history, so nothing read of the old one is kept."""
        if self._state.replica is not self.replica:
            self._state = StateReader(self.store, self.replica)
        return self._state

    @property
    def batch_size(self) -> int:
        """The most labels to learn at once. A batch must fit in the ledger with room to spare."""
        spec = self.replica.spec
        most = spec.at_once(spec.formula.batch_size or MOST_LABELS)
        share = ledger.RESERVED / 2 if spec.scope else 1 / 4
        return max(min(most, int(LEDGER.capacity(spec.corrections_mb) * share)), 1)

    def refresh(self) -> bool:
        """Catch up with the store. Tell whether the model was replaced, as by an import."""
        replica = self.store.replica()
        if replaced := replica.epoch != self.writer.epoch:
            self._overrides.over(replica.spec)
            self.store.upgrade()
            self._begin(self.store.replica())
        elif replica.spec is not self.reader.spec:
            self.labels = self._label_reader(replica)
        if not replaced:
            self.writer.replica = replica
            self.labels.names.follow(replica.tables.classes, replica.tables.labels)
        return replaced

    def learn(self, batch: LabelBatch) -> Plan:
        """Learn a batch in one commit. A caller that adds to the commit writes this loop itself."""
        while True:
            with self.writer.attempt():
                planned = self.plan(batch)
                self.commit(planned)
                return planned

    def plan(self, batch: LabelBatch, *, only_new: bool = False, refuses: bool = False) -> Plan:
        """Within an attempt, read what a batch concerns and work out its commit.

        If the ledger has no room for it, this attempt goes on making some, and the next plans anew.
        A scope that has had its share is an error, unless the caller `refuses` to dead letters.
        """
        replica = self.replica
        labels = self.labels.names.reconciled(batch.labels, replica.spec, replica.tables.classes)
        self.labels.names.notice(batch.events, labels)
        batch, retired = replace(batch, labels=labels), []
        if "" in labels:
            retired = [row for row in batch.rows() if row.label == ""]
            batch = batch.select(np.flatnonzero([label != "" for label in labels]))
        state = self.state.read(batch, self.clock(), judges=self.judges)
        if state.crowded.any() and not refuses:
            raise ledger.LedgerFull(ledger.no_share(replica))
        planned = plan(state, batch, judges=self.judges, only_new=only_new)
        if any(planned.excess):
            room = ledger.make_room(self.store, state.replica, planned.excess, state.window.now)
            self.writer.send(room)
            raise Stale("room was made in the ledger")
        planned.refusals.extend((row, BadEvent(Reason.UNKNOWN_CLASS, RETIRED)) for row in retired)
        return planned

    def commit(self, planned: Plan) -> None:
        """Carry out a plan, which ends the attempt."""
        self.writer.send(planned.commit)
        self.state.keep(sample.SAMPLE, planned.sample)
        self.state.keep(OUTCOMES, planned.outcomes)
        self.fitter.note_tests(planned.trials)
        self.tally.add(planned.tally)

    def tidy(self, behind: Callable[[], Collection[str]] = tuple) -> bool:
        """Expire and prune for a moment, and tell whether that is all done.

        `behind` names the partitions that have records unread.
        """
        deadline = time.monotonic() + STEP_SECONDS
        try:
            if not _clearing(self.replica).is_empty:
                self.writer.commit(_clearing)
            is_expired = not self.replica.spec.window or self._expire(behind, deadline)
            is_pruned = self._pruner.advance(deadline)
        except Conflict:
            return False
        if not self._pruner.is_running:  # Pruning holds row numbers, which compacting changes.
            with self.replica.lock:
                self.replica.tables.compact()
        return is_expired and is_pruned

    def mark_caught_up(self) -> None:
        """Let scorers that still hold an earlier model change over to this one."""
        with suppress(Conflict):
            self.writer.commit(_caught_up)

    def _expire(self, behind: Callable[[], Collection[str]], deadline: float) -> bool:
        """Move a window of time's horizon, and then subtract the slices that are behind it."""
        spec = self.replica.spec
        if isinstance(spec.window, str) and not spec.scope:
            window = Window.of(self.writer.catch_up(), self.clock())
            horizon = window.horizon_by(self.store.read_all(CLOCKS), behind)
            if horizon > window.horizon:
                self.writer.commit(partial(self._advancing, horizon))
        step = partial(scope_windows.next_step if spec.scope else next_step, self.store)
        while not self.writer.commit(step).is_empty:
            if time.monotonic() >= deadline:
                return False
        return True

    def _advancing(self, horizon: int, replica: Replica) -> Commit:
        commit = Commit(replica)
        if horizon > replica.meta.horizon:
            commit.meta.horizon, commit.frees = horizon, True
            sample.update(
                commit, self.state.rows(sample.SAMPLE), horizon, LabelNumbers.read(self.store)
            )
        return commit

    def _begin(self, replica: Replica) -> None:
        writer = Writer(self.store, replica, TransferSteps(self.store).plan)
        if replica.meta.transfer:
            writer.commit(Commit)
        self.writer, self.fitter, self._pruner = writer, Fitter(writer), Pruner(writer)
        self._state = StateReader(self.store, writer.replica)
        self.labels = self._label_reader(writer.replica)

    def _label_reader(self, replica: Replica) -> LabelReader:
        return LabelReader(
            replica.spec,
            replica.tables.classes,
            remembers=self._remembers,
            as_taught=self._as_taught,
        )


def _caught_up(replica: Replica) -> Commit:
    commit = Commit(replica)
    if not replica.meta.is_caught_up:
        commit.meta.is_caught_up = True
    return commit


def _clearing(replica: Replica) -> Commit:
    """Plan to delete what the spec no longer keeps."""
    commit, spec = Commit(replica), replica.spec
    commit.frees = True
    if not spec.corrections and LEDGER.span(replica.meta):
        ledger.clear(commit)
    if not spec.sample and (sample.is_stored(replica.meta) or replica.calibration):
        sample.clear(commit)
        commit.clear(SAMPLE_QUALITY)
        del commit.meta.calibration, commit.meta.measured
    return commit
