"""The library: what a program can ask of a classifier, and the one that lives in memory."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Self

from stream_nb.api import reading
from stream_nb.api.labels import Labels
from stream_nb.api.reading import EventLike
from stream_nb.errors import StreamNBError
from stream_nb.fields.values import as_label
from stream_nb.learning.labels import Labelled
from stream_nb.learning.local import LocalModel
from stream_nb.model.events import EventReader, Events
from stream_nb.model.explanation import Explanation
from stream_nb.model.predictor import Prediction, Predictor
from stream_nb.model.tags.predictor import TagPredictor
from stream_nb.spec import AS_STORED, Overrides
from stream_nb.store import migrations, modelfile
from stream_nb.store.changes import Changes
from stream_nb.store.memory import MemoryStore


class Verbs:
    """river's verbs, and a few more.

    An event is a mapping, or a bare string for the text field. One that cannot be used raises
    `BadEvent`; in `learn_many`, the events before it are learned and those after it are not.
    """

    _supervised = _multiclass = True  # river's tools ask.

    def __init__(self, labels: Labels) -> None:
        _register_with_river()
        self._labels = labels
        self._reader: EventReader | None = None

    def learn_one(self, event: EventLike, label: object) -> None:
        with self._learning() as learner:
            name = reading.spelled(learner.reader, event, label, self._labels)
            _teach(learner, reading.labelled(learner.labels, event, name))

    def learn_many(self, events: Iterable[EventLike], labels: Iterable[object]) -> None:
        with self._learning() as learner:
            taught, most = self._labels, learner.batch_size
            for batch in reading.all_labelled(learner.labels, events, labels, taught, most):
                for error in learner.learn_batch(batch):
                    raise error

    def retract_one(self, event: EventLike) -> None:
        """Take back an event that was learned with an id."""
        with self._learning() as learner:
            retraction = reading.labelled(learner.labels, event, None)
            learner.reader.check_retraction(retraction.event.id)
            _teach(learner, retraction)

    def predict_one(self, event: EventLike) -> Any:
        """Give the likeliest label or a list of tags, or None if the model abstains."""
        with self._held(labels_only=True) as predictor:
            one = reading.one(self._reader_of(predictor), event)
            read = Events.only(one)
            if isinstance(predictor, TagPredictor):
                return self._tags(predictor, [read])[0]
            return self._labels.of(predictor.labels(read)[0], one.scope)

    def predict_many(self, events: Iterable[EventLike]) -> list[Any]:
        events = self._ready(events)
        with self._held(labels_only=True) as predictor:
            read = reading.many(self._reader_of(predictor), events)
            if isinstance(predictor, TagPredictor):
                return self._tags(predictor, read)
            made: list[Any] = []
            for batch in read:
                made += self._labels.of_each(predictor.labels(batch), batch.scopes)
            return made

    def predict_proba_one(self, event: EventLike) -> dict[Any, float]:
        """Give each label's probability, calibrated once there is enough data. Untrained: {}."""
        return self.predict_proba_many([event])[0]

    def predict_proba_many(self, events: Iterable[EventLike]) -> list[dict[Any, float]]:
        made: list[dict[Any, float]] = []
        events = self._ready(events)
        with self._held() as predictor:
            read = reading.many(self._reader_of(predictor), events)
            for scope, batch in chain.from_iterable(map(Events.runs, read)):
                if predictor.untrained_in(scope):
                    made += [{} for _ in batch.ids]
                    continue
                for scored in predictor.scored(batch):
                    labels = [self._labels.of(name, scope) for name in scored.classes]
                    rows = predictor.probabilities(scored).tolist()
                    made += map(dict, map(zip, repeat(labels), rows))
        return made

    def predictions(self, events: Iterable[EventLike], *, top: int = 5) -> list[Prediction]:
        """Give what a scorer would publish for each event."""
        if top < 1:
            raise ValueError("`top` must be at least 1")
        events = self._ready(events)
        with self._held() as predictor:
            read = reading.many(self._reader_of(predictor), events)
            return [p for batch in read for p in predictor.predict_columns(batch, top=top).rows()]

    def explain(self, event: EventLike, label: object = None) -> Explanation:
        """List the features that favour the winner over the runner-up, and those against.

        Given a class, or one tag, it explains that in place of the likeliest.
        """
        with self._held(labels_only=True) as predictor:
            read = reading.one(self._reader_of(predictor), event)
            if reason := predictor.untrained_in(read.scope):
                raise StreamNBError(reason)
            scores, name = predictor.scores([read]), None if label is None else as_label(label)
            if name and name not in scores.classes:
                raise StreamNBError(f"the model has not learned {name!r}")
            return predictor.explanation(scores, 0, name)

    def _tags(self, predictor: TagPredictor, read: Iterable[Events]) -> list[Any]:
        return [
            tags and [self._labels.of(tag, scope) for tag in tags]
            for batch in read
            for tags, scope in zip(
                predictor.tags(batch), batch.scopes or repeat(None), strict=False
            )
        ]

    @property
    def _raw_memory_usage(self) -> int:
        """river's `show_memory` asks for this, and it is measured as river's own models are."""
        from river import base

        return int(base.Base._raw_memory_usage.fget(self))  # type: ignore[attr-defined]

    def _held(self, *, labels_only: bool = False) -> AbstractContextManager[Predictor]:
        raise NotImplementedError

    def _learning(self) -> AbstractContextManager[LocalModel]:
        raise NotImplementedError

    def _ready(self, events: Iterable[EventLike]) -> Iterable[EventLike]:
        """Prepare events before the model is held."""
        return events

    def _reader_of(self, predictor: Predictor) -> EventReader:
        reader = self._reader
        if not reader or reader.spec is not predictor.spec:
            reader = self._reader = EventReader(predictor.spec)
        return reader


class Classifier(Verbs):
    """A streaming Naive Bayes classifier in memory. Its keyword arguments are the spec's keys.

    >>> model = Classifier()
    >>> model.learn_many(["win a free prize", "lunch at noon?"], ["spam", "ham"])
    >>> model.predict_one("free prize inside")
    'spam'
    """

    def __init__(self, **spec: Any) -> None:
        self._begin(LocalModel(Overrides(spec), as_taught=True), Labels())

    def _begin(self, model: LocalModel, labels: Labels) -> None:
        super().__init__(labels)
        self._model = model
        labels.adopt(model.trainer.replica)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Open a file written by `save`, by `stream-nb export` or as a `--store`."""
        model = cls.__new__(cls)
        model._restore(*modelfile.load(Path(path)), Labels())
        return model

    def save(self, path: Path | str) -> None:
        """Write a file that `load` and `--store` read, with its calibration up to date."""
        modelfile.save(Path(path), *self._export())

    def __getstate__(self) -> tuple[bytes, Labels]:
        return modelfile.dumps(*self._export()), self._labels

    def __setstate__(self, state: tuple[Any, Any]) -> None:
        if isinstance(state[0], bytes):
            self._restore(*modelfile.loads(state[0]), state[1])
        else:  # Format 1 pickled a name and its tables.
            self._restore(state[0], migrations.pickled_pages(state[1]), Labels())

    def _export(self) -> tuple[str, Iterable[Changes]]:
        self._model.settle()
        self._labels.save_in(self._model.trainer.writer)
        return self._model.store.name, self._model.store.backup.export()

    def _restore(self, name: str, pages: Iterable[Changes], labels: Labels) -> None:
        store = MemoryStore(name)
        store.backup.restore(pages, overwrite=True)
        self._begin(LocalModel(AS_STORED, store, as_taught=True), labels)

    def learn_one(self, event: EventLike, label: object) -> None:
        """There is nothing to hold here, so it spares each label the cost of a `with`."""
        model, reader = self._model, self._model.labels
        name = reading.spelled(reader.events, event, label, self._labels)
        _teach(model, reading.labelled(reader, event, name))

    def predictor(self, *, calibrated: bool = True) -> Predictor:
        """Give the model as it stands, for scoring events that are already read."""
        return self._model.predictor(calibrated=calibrated)

    def _held(self, *, labels_only: bool = False) -> AbstractContextManager[Predictor]:
        is_fitted = not labels_only or self._model.reader.spec.needs_fit
        return nullcontext(self._model.predictor(calibrated=is_fitted))

    def _learning(self) -> AbstractContextManager[LocalModel]:
        return nullcontext(self._model)


def _teach(learner: LocalModel, labelled: Labelled) -> None:
    learner.learn(labelled)
    if (
        labelled.details.bare or labelled.label is None
    ):  # Only the ledger can tell whether it is good.
        for error in learner.flush():
            raise error


@cache
def _register_with_river() -> None:
    """river's metrics accept only instances of its own abstract class."""
    with suppress(ImportError):
        from river import base

        base.Classifier.register(Verbs)
