"""Teach a trainer by hand, as a learner would."""

from collections.abc import Callable, Collection, Mapping
from itertools import count

from stream_nb.learning.lessons import Lesson
from stream_nb.learning.trainer import Trainer

START = 1_700_000_000_000  # a record time, in milliseconds


class Teacher:
    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.store = trainer, trainer.store
        self._offsets = count()

    def lesson(
        self, event: Mapping[str, object], label: str | None, at: int = START, partition: int = 0
    ) -> Lesson:
        read = self.trainer.reader.event(event)
        return Lesson(read, label, at, "labels", partition, next(self._offsets))

    def teach(self, *records: tuple, behind: Callable[[], Collection[str]] = tuple) -> None:
        """Learn one batch, each record being the arguments of `lesson`, and tidy up after it."""
        self.trainer.learn([self.lesson(*record) for record in records])
        while not self.trainer.tidy(behind):
            pass

    @property
    def classes(self) -> dict[str, int]:
        return dict(self.store.replica().tables.classes)
