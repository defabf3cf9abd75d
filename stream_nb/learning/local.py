"""A model in this process's memory, fed one event at a time."""

from itertools import count
from typing import NamedTuple

from stream_nb.learning.lessons import Lesson
from stream_nb.learning.trainer import Trainer
from stream_nb.model.events import Event, EventReader
from stream_nb.model.predictor import Predictor
from stream_nb.spec import Overrides
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import Store, now

STALE_SHARE = 0.25  # of unfitted events, past which a caller is made to wait for a new fit


class Labelled(NamedTuple):
    event: Event
    label: str | None  # None retracts the event


class LocalModel:
    """Holds lessons until a batch is full or the model is read, since batches cost less."""

    def __init__(self, overrides: Overrides, store: Store | None = None) -> None:
        self.store = store or MemoryStore()
        self._trainer = Trainer(self.store, overrides, judges=False)
        self._batch_size = self._trainer.batch_size
        self._waiting: list[Lesson] = []
        self._offsets = count()
        self._time = 0

    @property
    def reader(self) -> EventReader:
        return self._trainer.reader

    def admit(self, label: str | None) -> str | None:
        """Give the label back, unless it would be one class too many."""
        return self._trainer.admit(label)

    def learn(self, event: Event, label: str | None) -> None:
        self._time = max(self._time, now())  # The later call wins, even if the clock steps back.
        self._waiting.append(Lesson(event, label, self._time, "library", 0, next(self._offsets)))
        if len(self._waiting) >= self._batch_size:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            lessons, self._waiting = self._waiting, []
            self._trainer.learn(lessons)
            while not self._trainer.tidy():
                pass
            self._trainer.refresh()

    def settle(self) -> None:
        """Leave the model calibrated and fit to serve, as a learner does before it exits."""
        self.flush()
        if self._trainer.calibrator.unfitted:
            self._trainer.calibrate()
        self._trainer.mark_caught_up()

    def predictor(self, *, calibrated: bool = True) -> Predictor:
        """Give the model as it stands, with a new calibration if it has outgrown the last."""
        self.flush()
        if calibrated and self._trainer.unfitted_share > STALE_SHARE:
            self._trainer.calibrate()
        return self.store.replica().predictor()
