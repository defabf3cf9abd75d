"""Learn from a source of labelled records, counting each exactly once."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stream_nb.errors import Conflict, NoModel, StreamNBError, Unavailable
from stream_nb.learning.fitter import Load
from stream_nb.learning.labels import LabelBatch
from stream_nb.learning.ledger import LedgerFull
from stream_nb.learning.plan import Plan
from stream_nb.learning.trainer import Trainer
from stream_nb.pacing import TimeBudget
from stream_nb.records import by_column
from stream_nb.serde import Decoder
from stream_nb.store.schema import is_partition
from stream_nb.transport.protocol import Batch, Source
from stream_nb.workers.dead_letters import Refusals
from stream_nb.workers.file_run import FileRun
from stream_nb.workers.intake import Intake
from stream_nb.workers.late_labels import LateLabels, Waits
from stream_nb.workers.monitor import Monitor
from stream_nb.workers.positions import PositionKeeper, with_subtractions
from stream_nb.workers.upkeep import Upkeep

log = logging.getLogger(__name__)

COMMIT_COUNTS = 120_000  # that a commit should change, which takes Redis about 0.1 s
LEAST_BYTES, FIRST_BYTES, MOST_BYTES = 32_000, 256_000, 4_000_000  # of records in a batch
BYTES_PER_MB = 5000  # of `counted_mb`, so that a batch's features fit in the ledger's reserve
POLL_SECONDS, GATHER_SECONDS = 0.5, 0.05
REVIEWING_TIME = 0.1  # the share of a learner's time that may go to labels that wait


class Learner:
    """Under `train`, the source is the one that `file` reads."""

    def __init__(
        self,
        trainer: Trainer,
        source: Source,
        refusals: Refusals,
        monitor: Monitor,
        decoder: Decoder | None = None,
        *,
        skip_gap: bool = False,
        file: FileRun | None = None,
    ) -> None:
        self._trainer, self._source, self._monitor, self._file = trainer, source, monitor, file
        self.intake = Intake(source, refusals, monitor, decoder, file=file.name if file else None)
        self._late = LateLabels(trainer, self.intake)
        self._positions = PositionKeeper(trainer.store, source, skip_gap=skip_gap)
        self._upkeep = Upkeep(trainer, self._positions, monitor)
        self._reviewing = TimeBudget(REVIEWING_TIME, least=1.0, most=10.0)
        self._topics = set[str]()  # whose waiting labels this learner reviews
        self._next_poll, self._batch_bytes = 0.0, FIRST_BYTES

    def step(self) -> bool:
        """Take one batch, read it, plan its commit, and commit.

        1. Refused records are acknowledged by the dead-letter topic.
        2. Counts and positions go to the store in one commit, which happens only if the stored
           positions are those that the batch started from. An empty batch checks them too.
        3. If they are not, nothing is written, and reading goes back to the stored positions.

        That one rule covers a crash, a zombie, a call sent twice and a store that lost writes.
        """
        trainer = self._trainer
        polled, size, load = self._poll()
        with self._needing_the_model():
            try:
                self._refresh()
                labels, batch = self.intake.labels(polled, trainer.labels, trainer.replica)
                if self._file:
                    labels = self._file.as_rows(labels)
                labels = with_subtractions(labels, trainer.reader.spec, trainer.store, batch)
                labels, waits = self._late.match(labels)
                plan = self._commit(labels, waits, batch)
            except Conflict:
                self.recover()
                return True
            self._source.commit(batch.end)  # for lag tools, and as a sign that a model was here
            self._monitor.consumed(batch.records, self.intake.foreign)
            self._resize(size, len(plan.commit.delta or ()))
            self._topics.update(at.rpartition(":")[0] for at in batch.start if is_partition(at))
            if self._reviewing.is_due:
                self._review_waiting()
            return self._upkeep.step(load) or bool(polled.end)

    def learn(self, labels: LabelBatch) -> None:
        """Learn labels that move no position."""
        self._commit(*self._late.match(labels))

    def caught_up(self) -> bool:
        return self._source.caught_up()

    def recover(self) -> None:
        self.intake.rewind()

    def finish(self) -> None:
        self.intake.finish()
        with self._needing_the_model(), suppress(Conflict):
            self._refresh()
            self._review_waiting()
            self._upkeep.finish()

    def _commit(self, labels: LabelBatch, waits: Waits, batch: Batch | None = None) -> Plan:
        """Plan and commit, and do so again whenever another learner has committed first."""
        trainer, file = self._trainer, self._file
        while True:
            with trainer.writer.attempt():
                plan = trainer.plan(labels, only_new=bool(file and file.only_new), refuses=not file)
                if file:
                    file.check(plan, self._monitor.events)
                waits.add_to(plan.commit)
                if batch:
                    self._positions.move(batch, plan.commit)
                for labelled, error in plan.refusals:
                    if labelled.record:
                        self.intake.refuse(labelled.record, error)
                self.intake.flush()
                trainer.commit(plan)
                if file:
                    file.note_commit(plan)
                return plan

    def _poll(self) -> tuple[Batch, int, Load]:
        """Let a trickle gather for a moment, since a commit costs the store and each replica."""
        time.sleep(max(self._next_poll - time.monotonic(), 0))
        most, spec = self._trainer.batch_size, self._trainer.replica.spec
        if spec.scope and spec.keeps_contents:
            self._batch_bytes = min(self._batch_bytes, math.ceil(spec.counted_mb * BYTES_PER_MB))
        batch = self._source.poll(
            max_records=most, max_bytes=self._batch_bytes, timeout=POLL_SECONDS
        )
        size = by_column(batch.records).size
        is_large = size >= min(self._batch_bytes / 2, FIRST_BYTES)  # A burst's lag shows late.
        if len(batch.records) == most or is_large or self._source.lag():
            return batch, size, Load.BACKLOG
        self._next_poll = time.monotonic() + GATHER_SECONDS
        return batch, size, Load.TRICKLE if batch.records else Load.IDLE

    def _resize(self, size: int, counts: int) -> None:
        """Size batches by the counts that they change, so that repeated words cost Redis once."""
        if counts > COMMIT_COUNTS or size > self._batch_bytes / 2:
            scale = min(COMMIT_COUNTS / max(counts, 1), 4)
            self._batch_bytes = min(max(int(size * scale), LEAST_BYTES), MOST_BYTES)

    @contextmanager
    def _needing_the_model(self) -> Iterator[None]:
        """Say what a model that is gone, or has no room, means for this learner."""
        try:
            yield
        except LedgerFull as error:
            if self._file:  # A person is waiting, and the same command goes on from here.
                raise
            # Wait, as for a full Redis: entries expire, and a changed spec is taken up at once.
            self._upkeep.measure()
            raise Unavailable(str(error)) from None
        except NoModel:
            raise StreamNBError(
                f"the model {self._trainer.store.name!r} has vanished from "
                f"{self._trainer.store.address}. Restore a backup with `stream-nb import`, "
                "or start the learner with --relearn to learn only what the topic still holds."
            ) from None

    def _refresh(self) -> None:
        """Catch up with the store, and raise `Conflict` if its positions were replaced."""
        if replaced := self._trainer.refresh():
            log.warning("the model was replaced; going on from the new one's positions")
        for remark in self._trainer.labels.names.news():
            log.warning("%s", remark)
        self._monitor.note(self._trainer.replica, self._source.lag())
        if self._positions.check_topics(self._trainer.writer) or replaced:
            raise Conflict("the positions were replaced")

    def _review_waiting(self) -> None:
        with self._reviewing.spending(), suppress(Conflict):  # Another learner is at it.
            for labels, waits in self._late.review(self._topics):
                self._commit(labels, waits)
