"""A model that this process teaches, an event at a time or many at once."""

from collections.abc import Iterable, Sequence

import numpy as np

from stream_nb.batching import MOST_BYTES, batches, size_of
from stream_nb.counts import Delta
from stream_nb.errors import BadEvent
from stream_nb.learning.labels import LabelBatch, Labelled, LabelReader
from stream_nb.learning.sample import LEAST_COPIES, harmless_copies
from stream_nb.learning.trainer import Clock, Trainer
from stream_nb.model.events import EventReader, Events
from stream_nb.model.predictor import Predictor
from stream_nb.spec import Overrides
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import Store, now
from stream_nb.store.schema import OFFSETS, is_partition

MOST_WAITING = 8192

_INDEXES, _ADDING = np.arange(MOST_WAITING), np.ones(MOST_WAITING, np.int64)


class LocalModel:
    """Holds labels until a batch is full or the model is read, since batches cost less.

    Reading a model in memory need not end the batch. The new events' counts are added in advance,
    and taken out again just before the batch is learned with its ledger entries and its sample.
    """

    def __init__(
        self,
        overrides: Overrides,
        store: Store | None = None,
        clock: Clock = now,
        *,
        as_taught: bool = False,
    ) -> None:
        self.store = store or MemoryStore()
        self.trainer = Trainer(
            self.store, overrides, judges=False, as_taught=as_taught, clock=clock
        )
        self._is_private = type(self.store) is MemoryStore  # Nobody else can change its model.
        self._predictor: Predictor | None = None  # for a private model, until it is taught
        self.batch_size = min(self.trainer.batch_size, MOST_WAITING)
        self._time = 0
        self._waiting: list[Labelled] = []
        self._times: list[int] = []  # at which they came
        self._bytes = 0
        self._advanced: list[Delta] = []  # the counts of the first `_in_advance` waiting labels
        self._in_advance = 0
        self._ids: set[str] = set()  # of those labels
        self._copies = dict[tuple[int, str], int]()  # of their contents, by class
        # The fit needs no new check while there are so many classes, and fewer labels waiting.
        self._fit_holds: tuple[int, int] = -1, 0

    @property
    def labels(self) -> LabelReader:
        return self.trainer.labels

    @property
    def reader(self) -> EventReader:
        return self.trainer.labels.events

    @property
    def merged(self) -> int:
        """Count the labels so far that were about an event whose id was known."""
        self.flush()
        return self.trainer.tally.merged

    def learn(self, labelled: Labelled) -> None:
        self._predictor = None
        # The later call wins, even if the clock steps back.
        self._time = max(self._time, self.trainer.clock())
        self._times.append(self._time)
        self._waiting.append(labelled)
        self._bytes += size_of(labelled.event.content)
        if len(self._waiting) >= self.batch_size or self._bytes >= MOST_BYTES:
            self.flush()

    def learn_many(self, labels: Iterable[Labelled]) -> list[BadEvent]:
        """Learn at once. If reading a label raises, those before it are learned first."""
        refusals = self.flush()
        for batch in batches(labels, _size, self.batch_size):
            refusals += self.learn_batch(LabelBatch.of(batch))
        return refusals

    def learn_batch(self, batch: LabelBatch) -> list[BadEvent]:
        """Learn at once no more than `batch_size` labels, which are bounded in bytes."""
        refusals = self.flush()
        self._time = max(self._time, self.trainer.clock())
        return refusals + self._learn(batch.with_origins(timestamp=self._time))

    def flush(self) -> list[BadEvent]:
        """Commit the labels that wait. Give the errors of any that matched no event."""
        if not self._waiting:
            return []
        batch = LabelBatch.of(self._waiting).with_origins(timestamp=self._times)
        self._waiting, self._times, self._bytes = [], [], 0
        self._copies.clear()
        if self._in_advance:
            self.trainer.replica.advance(-Delta.sum(self._advanced), {})
            self._advanced, self._in_advance, self._ids = [], 0, set()
        return self._learn(batch)

    def _learn(self, batch: LabelBatch) -> list[BadEvent]:
        self._fit_holds, self._predictor = (-1, 0), None
        refusals = self.trainer.learn(batch).refusals
        while not self.trainer.tidy(self._partitions):
            self.trainer.refresh()
        self.trainer.refresh()
        return [error for _, error in refusals]

    def settle(self) -> None:
        """Leave the model fitted and ready to serve, as a learner does before it exits."""
        self.flush()
        self._predictor = None
        self.trainer.fitter.settle(describes=True)
        self.trainer.mark_caught_up()

    def predictor(self, *, calibrated: bool = True) -> Predictor:
        """Give the model as it stands, with a new fit if it has outgrown the last."""
        if self._predictor:
            return self._predictor
        if len(self._waiting) > self._in_advance and not self._count_in_advance():
            self.flush()
        replica = self.store.replica()
        classes, waiting = self._fit_holds
        if calibrated and (
            len(self._waiting) >= waiting or len(self.labels.names.classes) != classes
        ):
            self._refit_if_stale()
        predictor = replica.predictor()
        self._predictor = predictor if calibrated and self._is_private else None
        return predictor

    def unseen(self, labels: Sequence[Labelled]) -> list[Labelled]:
        """Leave out repeats, corrections and retractions: they are no test of the model."""
        self.flush()
        events = Events.of([labelled.event for labelled in labels])
        tables, ledger = self.trainer.replica.tables, self.trainer.state.ledger
        is_new = np.array([labelled.label is not None for labelled in labels], bool)
        if any(events.ids):
            bag = tables.encode_columns(events.columns, learn=True)
            lookup = ledger.look_up(events, tables.fingerprints(bag))
            firsts = lookup.first[lookup.positions < 0]
            is_new &= (lookup.slots < 0) | np.isin(np.arange(len(labels)), firsts)
        return [labels[index] for index in np.flatnonzero(is_new).tolist()]

    def _partitions(self) -> list[str]:
        """Name the Kafka partitions, in which learners may be behind: no window may pass them."""
        names = [] if isinstance(self.store, MemoryStore) else self.store.read_all(OFFSETS)
        return list(filter(is_partition, names))

    def _count_in_advance(self) -> bool:
        """Add the counts of the latest labels, if it is plain that they are of new events."""
        replica, labels = self.trainer.replica, self._waiting[self._in_advance :]
        spec, tables = self.reader.spec, replica.tables
        if not self._is_private or spec.window or not spec.formula.reversible:
            return False
        names = [row.label for row in labels if row.label and not row.details.bare]
        if len(names) < len(labels):
            return False
        events = Events.of([row.event for row in labels])
        bag = tables.encode_columns(events.columns, learn=True)
        fingerprints = tables.fingerprints(bag)
        if ids := list(filter(None, events.ids)):
            ledger, known = self.trainer.state.ledger, len(self._ids)
            self._ids.update(ids)
            keys = ledger.keys_of(events, fingerprints)[1]
            if len(self._ids) < known + len(ids) or ledger.holds_any(keys):
                return False
        if spec.formula.resists_floods:  # Only a commit lists a flood.
            for content, name in zip(fingerprints.tolist(), names, strict=True):
                copies = self._copies[content, name] = self._copies.get((content, name), 0) + 1
                if copies > LEAST_COPIES and copies > harmless_copies(tables.classes.get(name, 0)):
                    return False
        delta = tables.count(bag, _INDEXES[: len(names)], names, _ADDING[: len(names)])
        replica.advance(delta, {})
        self._advanced.append(delta)
        self._in_advance = len(self._waiting)
        return True

    def _refit_if_stale(self) -> None:
        fitter = self.trainer.fitter
        if fitter.patience(len(self._waiting)) <= 0:
            self.flush()
            fitter.review()
        waiting = len(self._waiting)
        self._fit_holds = len(self.labels.names.classes), waiting + fitter.patience(waiting)


def _size(labelled: Labelled) -> int:
    return size_of(labelled.event.content)
