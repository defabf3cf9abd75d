"""Publish a prediction for every event."""

import logging
import time
from collections.abc import Mapping, Sequence

from stream_nb.batching import most_predictions
from stream_nb.errors import Conflict, NoModel, Unavailable
from stream_nb.learning.remembered import remember, texts_of
from stream_nb.model.events import EventReader, Events
from stream_nb.model.predictor import Predictions, Predictor
from stream_nb.pacing import ThrottledLog, TimeBudget
from stream_nb.serde import Decoder
from stream_nb.spec import Spec
from stream_nb.store.protocol import now
from stream_nb.store.remembered import retained_bytes
from stream_nb.store.replica import Replica
from stream_nb.transport.protocol import Record, Sink, Source
from stream_nb.workers.dead_letters import DeadLetters
from stream_nb.workers.follower import Follower
from stream_nb.workers.intake import Data, Intake
from stream_nb.workers.monitor import Drift, Monitor, count_classes
from stream_nb.workers.router import Output, Router

log = logging.getLogger(__name__)

BATCH, BATCH_BYTES = 1800, 2_000_000  # The predictions of a batch usually fit in one request.
POLL_SECONDS = 0.2

MOST_PENDING_BYTES = 64_000_000

COMMIT_SECONDS = 1.0
TRANSACTION_SECONDS = 0.2  # Readers of committed records see nothing until a commit.
WAITING_SHARE = 0.1  # of the time under a backlog, which may go to waiting for commits
MOST_SECONDS = 3.0  # between two commits, however slow they are


class Scorer:
    """With `transactional`, the source and the sink must share a transaction."""

    def __init__(
        self,
        follower: Follower,
        source: Source,
        sink: Sink,
        output: Output,
        monitor: Monitor,
        *,
        decoder: Decoder | None = None,
        dead_letter_topic: str | None = None,
        transactional: bool = False,
    ) -> None:
        self._follower, self._source = follower, source
        self._output, self._monitor = output, monitor
        self.intake = Intake(source, DeadLetters(sink, topic=dead_letter_topic), monitor, decoder)
        self._router = Router(output, sink, self.intake.refuse)
        self._pending = PendingEvents(follower)
        self._checkpoint = Checkpoint(
            source, sink, self.intake, self._pending, transactional=transactional
        )
        self._drift = Drift(monitor)
        self._is_warm = False
        self._most = BATCH  # events in a batch
        monitor.gauge(
            "replica_age_seconds", "Time since the replica was current", lambda: follower.age
        )

    def step(self) -> bool:
        """Take one batch through the stages, each of which works on all of it at once.

        1. Decode, unwrap and map the records, and refuse the bad ones: `Intake`.
        2. Predict and decide, from one version of the model: `Predictor`.
        3. Route each prediction to its topic, without waiting: `Router`.
        4. Now and then, wait until all that is safe, and commit the positions: `Checkpoint`.
        """
        if self._waits():
            self._checkpoint.advance({})
            time.sleep(POLL_SECONDS)
            return True
        if not self._is_warm:
            self._warm_up()
        polled = self._source.poll(
            max_records=self._most, max_bytes=BATCH_BYTES, timeout=POLL_SECONDS
        )
        # One model scores the whole batch, even if another takes over meanwhile. Its replica is
        # locked only to predict, since decoding may wait for a schema registry.
        replica = self._follower.replica
        assert replica
        reader = self._reader(replica)
        parts, batch = self.intake.events(polled, reader, replica, whole=self._output.holds_events)
        for records, data, events in parts:
            predictions = self._predict(replica, events)
            if predictions is None:
                self.recover()
                return True
            self._router.send(records, data, predictions, events.scopes)
            if reader.spec.remember:
                self._pending.hold(reader, events, predictions, data)
        self._monitor.consumed(batch.records, self.intake.foreign)
        self._checkpoint.advance(batch.end)
        return bool(polled.end)

    def caught_up(self) -> bool:
        return self._source.caught_up() and self._checkpoint.commit()

    def recover(self) -> None:
        self._checkpoint.rewind()

    def finish(self) -> None:
        self.intake.finish()
        if not self._checkpoint.commit():
            address = self._follower.store.address
            raise Unavailable(f"cannot remember the scored events in {address}")

    def _warm_up(self) -> None:
        """Score a blank event, so that kernels are loaded before the first poll joins the group."""
        with self._follower.predictor() as predictor:
            assert predictor
            made = predictor.warm_up(explain=self._output.explain)
        self._output.encoder.encode_for_any_topic(made, [Record("", 0, 0, 0, None, None)])
        self._is_warm = True

    def _reader(self, replica: Replica) -> EventReader:
        with self._follower.predictor(replica) as predictor:
            assert predictor
            return EventReader(predictor.spec)

    def _predict(self, replica: Replica, events: Events) -> Predictions | None:
        """Give None if the model has lost its classes since the poll."""
        with self._follower.predictor(replica) as predictor:
            assert predictor
            spec, output = predictor.spec, self._output
            if self._lacks_classes(predictor, replica):
                return None
            predictions = predictor.predict_columns(events, top=output.top, explain=output.explain)
        self._drift.observe(spec, events, predictions)
        return predictions

    def _waits(self) -> bool:
        with self._follower.predictor() as predictor:
            reason = self._reason_to_wait(predictor)
            if predictor and self._follower.replica:
                classes = count_classes(predictor.spec, predictor.tables)
                if predictor.spec.scope:
                    self._output.topics.follow(predictor.tables.scopes)
                else:
                    self._output.topics.check_classes(classes)
                self._most = predictor.spec.at_once(
                    most_predictions(self._output.top, classes, BATCH)
                )
                self._monitor.note(self._follower.replica, self._source.lag())
                self._drift.note(predictor)
        if reason != self._monitor.waiting:
            log.info(f"waiting: {reason}" if reason else "the model is ready; scoring")
        self._monitor.waiting = reason
        return bool(reason)

    def _reason_to_wait(self, predictor: Predictor | None) -> str | None:
        if not predictor:
            return self._follower.problem or "the model is loading"
        if self._checkpoint.is_blocked:
            return "the store cannot take the events to remember"
        assert self._follower.replica
        return self._lacks_classes(predictor, self._follower.replica)

    def _lacks_classes(self, predictor: Predictor, replica: Replica) -> str | None:
        """An untrained model abstains instead, where that is how its first labels will come.

        So does a shard that has caught up, since all the labels may be other shards'.
        """
        spec, asks_people = predictor.spec, self._output.topics.review
        abstains = (asks_people or spec.shard) and replica.meta.is_caught_up
        return None if spec.remember or abstains else predictor.untrained


class PendingEvents:
    """Scored events on their way to the store, for labels that carry only an id.

    They are held while the store is away, so that scoring can go on until this is full.
    """

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._problems = ThrottledLog(30.0)
        self._texts: dict[str, dict[str, str]] = {}  # by the model that scored them, then by id
        self._specs: dict[str, Spec] = {}
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._bytes > MOST_PENDING_BYTES

    def hold(
        self,
        reader: EventReader,
        events: Events,
        predictions: Predictions,
        data: Sequence[Data] = (),
    ) -> None:
        if texts := texts_of(reader, events, predictions, now(), data):
            self._specs[predictions.model] = reader.spec
            self._texts.setdefault(predictions.model, {}).update(texts)
            self._bytes += retained_bytes(texts)

    def store(self) -> bool:
        """Try to store what is held, and tell whether nothing is left."""
        if self._texts and self._follower.store_answers:
            try:
                for model in list(self._texts):
                    self._store_for(model)
                    del self._texts[model]
                self._bytes = 0
            except (Unavailable, NoModel, Conflict) as error:
                self._problems.warn(error, "holding the scored events until they can be stored")
        return not self._texts

    def _store_for(self, model: str) -> None:
        store = self._follower.store_of(model)
        try:
            remember(store, self._specs[model], self._texts[model], now())
        except NoModel:
            if store is self._follower.store:  # A model that an alias has left may be dropped.
                raise


class Checkpoint:
    """Holds the positions that have been scored since the last commit."""

    def __init__(
        self,
        source: Source,
        sink: Sink,
        intake: Intake,
        pending: PendingEvents,
        *,
        transactional: bool,
    ) -> None:
        self._source, self._sink, self._intake, self._pending = source, sink, intake, pending
        self._transactional = transactional
        least = TRANSACTION_SECONDS if transactional else COMMIT_SECONDS
        self._committing = TimeBudget(1.0, least=least, most=MOST_SECONDS)
        self._positions: dict[str, int | None] = {}
        self._is_behind = False

    @property
    def is_blocked(self) -> bool:
        """Whether scoring must wait for the store to take the events to remember."""
        return self._pending.is_full or (self._transactional and self._is_behind)

    def advance(self, positions: Mapping[str, int | None]) -> None:
        """Note that everything before these positions has been sent, and commit if it is time.

        Where commits are slow they come less often in a backlog, or it would never shrink.
        """
        self._positions.update(positions)
        self._committing.share = WAITING_SHARE if positions and self._source.lag() else 1.0
        if self._committing.is_due:
            with self._committing.spending():
                self.commit()

    def commit(self) -> bool:
        """Commit what has been sent, and tell whether that could be done.

        1. The broker acknowledges every prediction and dead letter.
        2. The store takes the events to remember.
        3. The positions are committed.

        So a crash never skips an event. It repeats the predictions since the last commit, unless
        they are in a transaction: then step 3 is also what makes them visible.
        """
        self._sink.flush()
        self._is_behind = not self._pending.store()
        if self._is_behind:
            if self._transactional and self._positions:  # The transaction would time out.
                raise Unavailable("the store cannot take the events to remember")
            return False
        self._source.commit(self._positions)
        self._intake.acknowledge()
        self._positions = {}
        return True

    def rewind(self) -> None:
        """Go back to the last commit, and abort the transaction if there is one."""
        self._positions = {}
        self._intake.rewind()
