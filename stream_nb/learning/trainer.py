"""Turn lessons into one guarded write, and look after the model between writes."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from stream_nb import limits
from stream_nb.errors import BadEvent, Conflict, NoModel, Reason
from stream_nb.learning import ledger, live_quality, pruning, slices
from stream_nb.learning.calibrator import Calibrator
from stream_nb.learning.lessons import Lesson, Move
from stream_nb.learning.setup import open_model
from stream_nb.learning.window import Window
from stream_nb.model.calibration import Trials
from stream_nb.model.events import EventReader
from stream_nb.spec import Overrides
from stream_nb.store.cells import Delta
from stream_nb.store.protocol import Store, Write
from stream_nb.store.replica import META, Replica

log = logging.getLogger(__name__)

PRUNE_TO = 0.9  # of the budget


class Trainer:
    """The one learning path, under the library, `train` and the Kafka learner alike."""

    replica: Replica
    reader: EventReader
    _epoch: str

    def __init__(self, store: Store, overrides: Overrides, *, judges: bool = True) -> None:
        self.store = store
        self._overrides, self._judges = overrides, judges
        self._begin(open_model(store, overrides))

    @property
    def batch_size(self) -> int:
        return self.reader.spec.formula.batch_size

    @property
    def unfitted_share(self) -> float:
        """What was learned since the last calibration, as a share of the model's events."""
        return self.calibrator.unfitted / max(sum(self.replica.tables.classes.values()), 1)

    def refresh(self) -> bool:
        """Catch up with the store. Tell whether the model was replaced, as by an import."""
        replica = self.store.replica()
        if replaced := replica.epoch != self._epoch:
            self._overrides.over(replica.spec)
            self._begin(replica)
        elif replica.spec is not self.reader.spec:
            self.reader = EventReader(replica.spec)
        self.replica = replica
        self._classes = set(replica.tables.classes)
        return replaced

    def admit(self, label: str | None) -> str | None:
        """Give the label back, unless it would be one class too many."""
        if label and label not in self._classes:
            if len(self._classes) >= limits.CLASSES:
                most = f"the model has {limits.CLASSES:,} classes, which is the limit"
                raise BadEvent(Reason.TOO_MANY_CLASSES, most)
            self._classes.add(label)
        return label

    def learn(self, lessons: Sequence[Lesson], along: Write | None = None) -> None:
        """Write the lessons, atomically with what `along` expects and puts.

        If something else that the write read has changed, it is worked out again. So `Conflict`
        means that `along` no longer holds, or that the model was replaced or dropped.
        """
        along = along or Write()
        along.expect.setdefault(META, {})["epoch"] = self._epoch
        while True:
            with suppress(Conflict):
                self._catch_up()
                return self._attempt(lessons, along)
            if self.store.read({t: list(v) for t, v in along.expect.items()}) != along.expect:
                raise Conflict("another write came first")

    def tidy(self, behind: Callable[[], Collection[str]] = tuple) -> bool:
        """Expire and prune, and tell whether that is all done.

        `behind` names the partitions that have records unread.
        """
        try:
            window = Window(self._catch_up())
            if window.by_time:
                window.advance(self.store, self._epoch, behind)
            if window.horizon and not slices.expire(self.store, self._epoch, window.horizon):
                return False
            self._keep_to_budget()
        except Conflict:
            return False  # Another learner is at it.
        return True

    def calibrate(self) -> None:
        with suppress(Conflict):
            self.calibrator.refit(self.store, self._catch_up())

    def mark_caught_up(self) -> None:
        """Let scorers that still hold an earlier model change over to this one."""
        with suppress(Conflict):
            self.store.write(Write({META: {"epoch": self._epoch}}, put={META: {"caught_up": "1"}}))

    def _catch_up(self) -> Replica:
        """Raise `Conflict` if this is no longer the same model, and leave the rest to `refresh`."""
        with suppress(NoModel):
            if (replica := self.store.replica()).epoch == self._epoch:
                self.replica = replica
                return replica
        raise Conflict("the model was replaced or dropped")

    def _begin(self, replica: Replica) -> None:
        self.replica, self._epoch = replica, replica.epoch
        self.reader = EventReader(replica.spec)
        self.calibrator = Calibrator()
        self._classes = set(replica.tables.classes)

    def _attempt(self, lessons: Sequence[Lesson], along: Write) -> None:
        replica, spec = self.replica, self.reader.spec
        round = replica.meta.get("round")
        write = Write(
            expect=along.expect | {META: {"round": round} | along.expect[META]},
            put={table: dict(values) for table, values in along.put.items()},
            shelves=dict(along.shelves),
            round=int(round or 0),
        )
        window = Window(replica)
        moves = ledger.moves_of(lessons, spec, window, self.store, write)
        moves = [move for move in moves if move.slice >= window.horizon]
        window.record(lessons, self.store, write)
        self._count(moves, window, write)
        trials = self._descend(moves, write) if not spec.formula.reversible else None
        if self._judges:
            live_quality.judge(moves, replica, write)
        write.versioned = bool(moves) or any(write.put.values())
        write.frees = not write.versioned  # It only checks positions and trims shelves.
        self.store.write(write)
        self.calibrator.observe(moves, window.horizon)
        if trials:
            self.calibrator.observe_tests(trials, moves)

    def _count(self, moves: Sequence[Move], window: Window, write: Write) -> None:
        def counted(moves: Sequence[Move]) -> Delta:
            events, labels = [m.lesson.event for m in moves], [m.label for m in moves]
            tables, signs = self.replica.tables, [m.sign for m in moves]
            with self.replica.lock:
                delta = tables.count(tables.encode(events, True), range(len(moves)), labels, signs)
                return Delta(tables.amounts(delta).dicts())

        if not window.length and all(move.round == write.round for move in moves):
            write.add = counted(moves)
            return
        groups: dict[tuple[int, int], list[Move]] = defaultdict(list)
        for move in moves:
            groups[move.slice, move.round].append(move)
        by_slice: dict[int, Delta] = defaultdict(Delta)
        for (slice, round), group in groups.items():
            cells = counted(group).flat()
            if round < write.round:
                cells = pruning.surviving(self.store, cells, round)
            for table, amounts in cells.items():
                write.add.add(table, amounts)
                by_slice[slice].add(table, amounts)
        if window.length and moves:
            slices.note(
                self.store, {slice: delta.cells for slice, delta in by_slice.items()}, write
            )

    def _descend(self, moves: Sequence[Move], write: Write) -> Trials | None:
        added = [move for move in moves if move.sign > 0]
        predictor, labels = self.replica.predictor(), [move.label for move in added]
        if predictor.untrained or not added:
            return None
        scores = predictor.scores([move.lesson.event for move in added])
        write.add.cells |= predictor.tables.amounts(scores.step(labels)).dicts()
        return Trials.of(scores, labels)

    def _keep_to_budget(self) -> None:
        budget = self.reader.spec.budget
        if self.replica.tables.size > budget and (replica := self._catch_up()).tables.size > budget:
            plan = pruning.plan(replica, int(budget * PRUNE_TO))
            pruning.prune(self.store, replica, plan)
            log.warning(
                f"reached the budget of {budget:,} stored counts; pruned {plan.counts:,}, "
                f"of features with a total of {plan.commonest:,} or less"
            )
