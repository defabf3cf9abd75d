"""Learn from a source of labelled records, counting each exactly once."""

import logging
from contextlib import suppress
from typing import Any

from stream_nb.errors import BadEvent, Conflict, NoModel, Reason, StreamNBError
from stream_nb.learning import remembered
from stream_nb.learning.lessons import Lesson
from stream_nb.learning.trainer import Trainer
from stream_nb.store.protocol import OFFSETS, REMEMBERED, Write, now
from stream_nb.transport.protocol import Batch, Record, Source
from stream_nb.workers.dead_letters import Refusals
from stream_nb.workers.intake import Intake
from stream_nb.workers.late_labels import LateLabel, LateLabels, lesson_of
from stream_nb.workers.monitor import Every, Monitor
from stream_nb.workers.positions import Positions
from stream_nb.workers.upkeep import Upkeep

log = logging.getLogger(__name__)

BATCH_BYTES = 256_000  # of records, which keeps a write to tens of milliseconds of Redis's time


class Learner:
    def __init__(
        self,
        trainer: Trainer,
        source: Source,
        refusals: Refusals,
        monitor: Monitor,
        *,
        skip_gap: bool = False,
    ) -> None:
        self._trainer, self._source, self._monitor = trainer, source, monitor
        self.intake = Intake(refusals, monitor)
        self._late = LateLabels(trainer, self.intake)
        self._positions = Positions(trainer.store, source, skip_gap=skip_gap)
        self._upkeep = Upkeep(trainer, self._positions, monitor)
        self._review = Every(1.0)

    def step(self) -> bool:
        """Learn one batch.

        1. Refused records are acknowledged by the dead-letter topic.
        2. Counts and positions go to the store in one write, which happens only if the stored
           positions are those that the batch started from. An empty batch checks them too.
        3. If they are not, nothing is written, and reading goes back to the stored positions.

        That one rule covers a crash, a zombie, a call sent twice and a store that lost writes.
        """
        polled = self._source.poll(
            max_records=self._trainer.batch_size, max_bytes=BATCH_BYTES, timeout=0.5
        )
        try:
            if self._refresh():
                raise Conflict("the positions were replaced")
            items, batch = self.intake.take(polled, self._read)
            write = self._moving(batch)
            lessons = [item for item in items if isinstance(item, Lesson)]
            lessons += self._late.match([i for i in items if isinstance(i, LateLabel)], write)
            self.intake.flush()
            self._trainer.learn(lessons, write)
        except Conflict:
            self.recover()
            return True
        self._source.commit(batch.end)  # only so that lag tools work
        self._monitor.consumed(batch.records)
        if self._review.due():
            self._review_waiting()
        return self._upkeep.step(idle=not batch.records) or bool(polled.end)

    def caught_up(self) -> bool:
        return self._source.caught_up()

    def recover(self) -> None:
        self.intake.rewind()
        self._source.rewind()

    def finish(self) -> None:
        self._refresh()
        self._review_waiting()
        self._upkeep.finish()

    def _refresh(self) -> bool:
        """Tell whether the stored positions were replaced under this learner."""
        try:
            replaced = self._trainer.refresh()
        except NoModel:
            raise StreamNBError(
                f"the model {self._trainer.store.name!r} has vanished from "
                f"{self._trainer.store.address}. Restore a backup with `stream-nb import`, "
                "or start the learner again to relearn from the oldest record."
            ) from None
        if replaced:
            log.warning("the model was replaced; going on from the new one's positions")
        self._monitor.note(self._trainer.replica, self._source.lag())
        return self._positions.check_topics(self._trainer.replica.epoch) or replaced

    def _read(self, record: Record, data: dict[str, Any]) -> Lesson | LateLabel:
        reader = self._trainer.reader
        try:
            event = reader.event(data)
        except BadEvent as error:
            if error.reason != Reason.NO_FIELDS or not (id := reader.id(data)):
                raise
            if not reader.spec.remember:
                hint = f"{error}; a label that carries only an id needs `remember` in the spec"
                raise BadEvent(error.reason, hint) from None
            return LateLabel(id, self._trainer.admit(reader.label(data)), record, now())
        return lesson_of(record, event, self._trainer.admit(reader.label(data)))

    def _moving(self, batch: Batch) -> Write:
        start, end = (
            {name: None if offset is None else str(offset) for name, offset in positions.items()}
            for positions in (batch.start, batch.end)
        )
        shelves = {REMEMBERED: remembered.shelf(self._trainer.reader.spec)}
        return Write({OFFSETS: start}, put={OFFSETS: end}, shelves=shelves)

    def _review_waiting(self) -> None:
        with suppress(Conflict):  # Another learner is at it.
            for lessons, write in self._late.review(self._source.topic_ids()):
                self.intake.flush()
                self._trainer.learn(lessons, write)
