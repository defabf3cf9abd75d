"""The classifier as a library, with no services."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Self

from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.fields.events import Event, as_label
from stream_nb.learning.local import LocalModel
from stream_nb.model.explanation import Explanation
from stream_nb.model.predictor import Prediction, Predictor
from stream_nb.spec import Overrides
from stream_nb.store import modelfile
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import Snapshot

EventLike = Mapping[str, Any] | str


class Classifier:
    """A streaming Naive Bayes classifier in memory. Its keyword arguments are the spec's keys.

    >>> model = Classifier()
    >>> model.learn_many(["win a free prize", "lunch at noon?"], ["spam", "ham"])
    >>> model.predict_one("free prize inside")
    'spam'

    An event is a mapping, or a bare string for the text field. One that cannot be used raises
    `BadEvent`; in `learn_many`, the events before it are learned and those after it are not.
    """

    def __init__(self, **spec: Any) -> None:
        self._model = LocalModel(Overrides(spec))

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Open a file written by `save`, by `stream-nb export` or as a `--store`."""
        model = cls.__new__(cls)
        model.__setstate__(modelfile.load(Path(path)))
        return model

    def save(self, path: Path | str) -> None:
        """Write a file that `load` and `--store` read, with its calibration up to date."""
        modelfile.save(Path(path), *self.__getstate__())

    def __getstate__(self) -> tuple[str, Snapshot]:
        self._model.settle()
        return self._model.store.name, self._model.store.snapshot()

    def __setstate__(self, state: tuple[str, Snapshot]) -> None:
        name, snapshot = state
        store = MemoryStore(name)
        store.restore(snapshot, overwrite=True)
        self._model = LocalModel(Overrides(), store)

    def learn_one(self, event: EventLike, label: object) -> None:
        self._model.learn(self._read(event), self._model.admit(as_label(label)))

    def learn_many(self, events: Iterable[EventLike], labels: Iterable[object]) -> None:
        for event, label in zip(_many(events), _many(labels), strict=True):
            self.learn_one(event, label)
        self._model.flush()

    def retract_one(self, event: EventLike) -> None:
        """Take back an event that was learned with an id."""
        read = self._read(event)
        self._model.reader.check_retraction(read.id)
        self._model.learn(read, None)

    def predict_one(self, event: EventLike) -> str | None:
        """Give the likeliest class, or None if the model abstains."""
        return self.predict_many([event])[0]

    def predict_many(self, events: Iterable[EventLike]) -> list[str | None]:
        predictor = self.predictor(calibrated=bool(self._model.reader.spec.min_confidence))
        return [label for batch in self._batches(events) for label in predictor.labels(batch)]

    def predict_proba_one(self, event: EventLike) -> dict[str, float]:
        """Give each class's probability, calibrated once there is enough data. Untrained: {}."""
        predictor, read = self.predictor(), self._read(event)
        if predictor.untrained:
            return {}
        scores = predictor.scores([read])
        return dict(zip(scores.classes, predictor.probabilities(scores)[0].tolist(), strict=True))

    def predictions(self, events: Iterable[EventLike], *, top: int = 5) -> list[Prediction]:
        """Give what a scorer would publish for each event."""
        if top < 1:
            raise ValueError("`top` must be at least 1")
        predictor = self.predictor()
        return [p for batch in self._batches(events) for p in predictor.predict(batch, top=top)]

    def explain(self, event: EventLike) -> Explanation:
        """List the features that favour the winner over the runner-up, and those against."""
        predictor = self.predictor(calibrated=False)
        if predictor.untrained:
            raise StreamNBError(predictor.untrained)
        return Explanation.of(predictor.scores([self._read(event)]), 0)

    def predictor(self, *, calibrated: bool = True) -> Predictor:
        """Give the model as it stands, for scoring events that are already read."""
        return self._model.predictor(calibrated=calibrated)

    def _read(self, event: EventLike) -> Event:
        reader = self._model.reader
        if isinstance(event, str):
            return reader.event(reader.from_text(event))
        if not isinstance(event, (dict, Mapping)):  # Naming `dict` spares the slower check.
            kind = type(event).__name__
            raise BadEvent(Reason.UNDECODABLE, f"an event is a mapping or a string, not {kind}")
        return reader.event(event)

    def _batches(self, events: Iterable[EventLike]) -> Iterator[list[Event]]:
        read = map(self._read, _many(events))
        while batch := list(islice(read, 2048)):
            yield batch


def _many(items: Iterable[Any]) -> Iterable[Any]:
    if isinstance(items, str | Mapping) or hasattr(items, "columns"):
        raise TypeError(
            f"expected a sequence, not {type(items).__name__}; for a table, pass a list of its rows"
        )
    return items
