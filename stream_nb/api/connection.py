"""The stored model inside a user's own service."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn, Self

from stream_nb.api.labels import STORED_AS, Labels
from stream_nb.api.live_model import LiveModel
from stream_nb.api.reading import EventLike
from stream_nb.api.verbs import Verbs
from stream_nb.errors import StreamNBError
from stream_nb.learning.local import LocalModel
from stream_nb.model.predictor import Predictor
from stream_nb.spec import Overrides

log = logging.getLogger(__name__)


def connect(store: str | Path, model: str = "default", **settings: Any) -> "LiveClassifier":
    """Follow the model at a Redis URL or in a file. Any thread may use what this gives.

    `settings` are the spec's keys. They change how this program reads the model, as a scorer's
    options do, and are the spec of a model that it is the first to teach.
    """
    return LiveClassifier(str(store), model, Overrides(settings=settings))


class LiveClassifier(Verbs):
    """Each call sees one version of the model. A label is stored before its call returns."""

    def __init__(self, location: str, name: str, overrides: Overrides) -> None:
        super().__init__(Labels())
        self._opening = location, name, overrides
        model = LiveModel(*self._opening)
        self._by_process = {os.getpid(): model}
        try:
            with model.held() as predictor:  # Settings that do not fit the model stop it here.
                if predictor.absent:
                    log.warning("predictions will abstain for now: %s", predictor.absent)
        except BaseException:
            self.close()
            raise

    @property
    def age(self) -> float:
        """Seconds since the model was last known to be current. It grows if the store is away."""
        return self._model.follower.age

    def save(self, path: Path | str) -> None:
        """Write a file, as `stream-nb export` does."""
        self._model.export(Path(path))

    def close(self) -> None:
        opened, self._by_process = self._by_process, {}
        if model := opened.get(os.getpid()):
            model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a connection cannot be copied; call `connect` again, or `save` the model")

    @property
    def _model(self) -> LiveModel:
        """Threads do not survive a fork, so each of a server's workers connects for itself."""
        if model := self._by_process.get(process := os.getpid()):
            return model
        if not self._by_process:
            raise StreamNBError("the connection is closed")
        opened = LiveModel(*self._opening)
        if (model := self._by_process.setdefault(process, opened)) is not opened:
            opened.close()  # Another thread was quicker.
        return model

    @contextmanager
    def _held(self, *, labels_only: bool = False) -> Iterator[Predictor]:
        model = self._model
        with model.held() as predictor:
            self._labels.adopt(model.note(STORED_AS))
            yield predictor

    @contextmanager
    def _learning(self) -> Iterator[LocalModel]:
        model = self._model
        with model.learning() as learner:
            try:
                yield learner
            finally:
                self._labels.save_in(model)

    def _ready(self, events: Iterable[EventLike]) -> Iterable[EventLike]:
        """A generator may be slow, or use the model itself, so it runs before the model is held."""
        return list(events) if isinstance(events, Iterator) else events
