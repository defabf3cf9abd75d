"""The classifier as a library, with no services."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from stream_nb.api import frames
from stream_nb.api.labels import STORED_AS, Labels
from stream_nb.batching import batches, size_of
from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.fields.events import Event
from stream_nb.learning.local import LocalModel
from stream_nb.model import scores
from stream_nb.model.explanation import Explanation
from stream_nb.model.predictor import Prediction, Predictor
from stream_nb.spec import Overrides
from stream_nb.store import modelfile
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import Snapshot, Write
from stream_nb.store.replica import META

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

    _supervised = _multiclass = True  # river's tools ask.

    def __init__(self, **spec: Any) -> None:
        self._begin(LocalModel(Overrides(spec)), Labels())

    def _begin(self, model: LocalModel, labels: Labels) -> None:
        _register_with_river()
        self._model, self._labels = model, labels

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Open a file written by `save`, by `stream-nb export` or as a `--store`."""
        model = cls.__new__(cls)
        model.__setstate__((*modelfile.load(Path(path)), Labels()))
        return model

    def save(self, path: Path | str) -> None:
        """Write a file that `load` and `--store` read, with its calibration up to date."""
        modelfile.save(Path(path), *self.__getstate__()[:2])

    def __getstate__(self) -> tuple[str, Snapshot, Labels]:
        self._model.settle()
        if self._labels.unsaved:
            self._model.store.write(Write(put={META: {STORED_AS: self._labels.stored()}}))
            self._labels.unsaved = False
        return self._model.store.name, self._model.store.snapshot(), self._labels

    def __setstate__(self, state: tuple[str, Snapshot, Labels]) -> None:
        name, snapshot, labels = state
        store = MemoryStore(name)
        store.restore(snapshot, overwrite=True)
        labels.adopt(store.replica().meta.get(STORED_AS))
        self._begin(LocalModel(Overrides(), store), labels)

    def learn_one(self, event: EventLike, label: object) -> None:
        self._model.learn(self._read(event), self._model.admit(self._labels.name_of(label)))

    def learn_many(self, events: Iterable[EventLike], labels: Iterable[object]) -> None:
        model = self._model
        names = map(model.admit, map(self._labels.name_of, _many(labels)))
        labelled = zip(self._events(events), names, strict=True)
        for batch in batches(labelled, lambda pair: size_of(pair[0].content)):
            for event, name in batch:
                model.learn(event, name)
            model.flush()

    def retract_one(self, event: EventLike) -> None:
        """Take back an event that was learned with an id."""
        read = self._read(event)
        self._model.reader.check_retraction(read.id)
        self._model.learn(read, None)

    def predict_one(self, event: EventLike) -> Any:
        """Give the likeliest label, or None if the model abstains."""
        return self.predict_many([event])[0]

    def predict_many(self, events: Iterable[EventLike]) -> list[Any]:
        predictor = self.predictor(calibrated=bool(self._model.reader.spec.min_confidence))
        taught = self._labels
        return [taught[name] for batch in self._batches(events) for name in predictor.labels(batch)]

    def predict_proba_one(self, event: EventLike) -> dict[Any, float]:
        """Give each label's probability, calibrated once there is enough data. Untrained: {}."""
        return self.predict_proba_many([event])[0]

    def predict_proba_many(self, events: Iterable[EventLike]) -> list[dict[Any, float]]:
        predictor = self.predictor()
        if predictor.untrained:
            return [{} for _ in self._events(events)]
        made = []
        for batch in self._batches(events):
            for scored in map(predictor.scores, scores.batches(batch, predictor.tables)):
                labels = [self._labels[name] for name in scored.classes]
                rows = predictor.probabilities(scored).tolist()
                made += [dict(zip(labels, row, strict=True)) for row in rows]
        return made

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

    def _read_row(self, row: EventLike | None) -> Event:
        """A table's columns are there, so a row of blanks is no mistake: it has no evidence."""
        reader = self._model.reader
        try:
            return self._read({} if row is None else row)
        except BadEvent as error:
            if error.reason != Reason.NO_FIELDS:
                raise
        blanks = [None] * len(reader.spec.fields)
        return Event(reader.id(row) if isinstance(row, Mapping) else None, blanks, blanks)

    def _events(self, events: Iterable[EventLike]) -> Iterator[Event]:
        if frames.is_frame(events):
            columns = frames.columns_read(events, self._model.reader.spec)
            return map(self._read_row, frames.rows(events, columns))
        from_table = frames.is_series(events) or isinstance(events, frames.Rows)
        return map(self._read_row if from_table else self._read, _many(events))

    def _batches(self, events: Iterable[EventLike]) -> Iterator[list[Event]]:
        return batches(self._events(events), lambda event: size_of(event.content))


def _many(items: Iterable[Any]) -> Iterable[Any]:
    if isinstance(items, str | Mapping) or hasattr(items, "columns"):
        raise TypeError(f"expected a sequence, not {type(items).__name__}")
    return frames.cells(items) if frames.is_series(items) else items


@cache
def _register_with_river() -> None:
    """river's metrics accept only instances of its own abstract class."""
    with suppress(ImportError):
        from river import base

        base.Classifier.register(Classifier)
