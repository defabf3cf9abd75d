"""The classifier as a library, with no services."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Self

from stream_nb.api.labels import STORED_AS, Labels
from stream_nb.api.model import Model
from stream_nb.api.verbs import Verbs
from stream_nb.learning.local import LocalModel
from stream_nb.model.predictor import Predictor
from stream_nb.spec import Overrides
from stream_nb.store import format_1, modelfile
from stream_nb.store.changes import Changes
from stream_nb.store.memory import MemoryStore


class Classifier(Verbs):
    """A streaming Naive Bayes classifier in memory. Its keyword arguments are the spec's keys.

    >>> model = Classifier()
    >>> model.learn_many(["win a free prize", "lunch at noon?"], ["spam", "ham"])
    >>> model.predict_one("free prize inside")
    'spam'
    """

    def __init__(self, **spec: Any) -> None:
        self._begin(Model(MemoryStore(), Overrides(spec)), Labels())

    def _begin(self, model: Model, labels: Labels) -> None:
        super().__init__(labels)
        self._model, self._learner = model, model.learner()
        labels.adopt(model.note(STORED_AS))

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
            tables = ((table, values.items()) for table, values in state[1].items())
            self._restore(state[0], format_1.pages(tables), Labels())

    def _export(self) -> tuple[str, Iterable[Changes]]:
        self._learner.settle()
        self._labels.save_in(self._model)
        return self._model.store.name, self._model.store.export()

    def _restore(self, name: str, pages: Iterable[Changes], labels: Labels) -> None:
        store = MemoryStore(name)
        store.restore(pages, overwrite=True)
        self._begin(Model(store), labels)

    def predictor(self, *, calibrated: bool = True) -> Predictor:
        """Give the model as it stands, for scoring events that are already read."""
        return self._model.predictor(calibrated=calibrated)

    def _held(self, *, labels_only: bool = False) -> AbstractContextManager[Predictor]:
        is_fitted = not labels_only or self._learner.reader.spec.needs_fit
        return nullcontext(self._learner.predictor(calibrated=is_fitted))

    def _learning(self) -> AbstractContextManager[LocalModel]:
        return nullcontext(self._learner)
