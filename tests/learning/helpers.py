"""Teach a trainer by hand, as a learner would, and get in its way."""

import gzip
import json
from collections.abc import Callable, Collection, Mapping
from itertools import count
from pathlib import Path

from stream_nb.learning.lessons import Lesson
from stream_nb.learning.trainer import Trainer
from stream_nb.spec import Overrides
from stream_nb.store.protocol import Store, Write

START = 1_700_000_000_000  # a record time, in milliseconds


class Interrupted:
    """A real store, which lets something else happen between its user's reads and write."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.before_next_write: Callable[[], object] | None = None

    def __getattr__(self, name: str) -> object:
        return getattr(self._store, name)

    def write(self, write: Write) -> None:
        interruption, self.before_next_write = self.before_next_write, None
        if interruption:
            interruption()
        self._store.write(write)


def teacher_of(store: Store, **spec: object) -> "Teacher":
    """Teach a model whose only features are single words."""
    fields = {"text": {"type": "text", "ngrams": 1}}
    return Teacher(Trainer(store, Overrides({"fields": fields} | spec)))


def read_events(path: Path) -> list[dict]:
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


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

    def words(self, label: str, field: str = "text") -> dict[str, int]:
        return self.store.replica().tables.flat().get(f"counts:{field}:{label}", {})

    @property
    def classes(self) -> dict[str, int]:
        return dict(self.store.replica().tables.classes)
