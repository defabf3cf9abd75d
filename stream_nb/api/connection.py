"""The stored model inside a user's own service."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn, Self

from stream_nb.api.classifier import Verbs
from stream_nb.api.labels import Labels
from stream_nb.api.model import LiveModel, Model
from stream_nb.api.reading import EventLike
from stream_nb.errors import NoModel, StreamNBError
from stream_nb.learning.local import LocalModel
from stream_nb.learning.setup import open_model
from stream_nb.model.predictor import Predictor
from stream_nb.spec import AS_STORED, Overrides
from stream_nb.store import open_store
from stream_nb.store.modelfile import FileStore
from stream_nb.store.protocol import Store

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
        self._by_process = {os.getpid(): _Connection(*self._opening)}
        try:
            with self._held() as predictor:  # Settings that do not fit the model stop it here.
                if predictor.absent:
                    log.warning("predictions will abstain for now: %s", predictor.absent)
        except BaseException:
            self.close()
            raise

    @property
    def age(self) -> float:
        """Seconds since the model was last known to be current. It grows if the store is away."""
        return self._connection.model.age

    def save(self, path: Path | str) -> None:
        """Write a file, as `stream-nb export` does."""
        model = self._connection.model
        with Model.open(model.location, model.store.name, own=True) as opened:
            opened.export(Path(path))

    def close(self) -> None:
        opened, self._by_process = self._by_process, {}
        if connection := opened.get(os.getpid()):
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a connection cannot be copied; call `connect` again, or `save` the model")

    @property
    def _connection(self) -> "_Connection":
        """Threads do not survive a fork, so each of a server's workers connects for itself."""
        if connection := self._by_process.get(process := os.getpid()):
            return connection
        if not self._by_process:
            raise StreamNBError("the connection is closed")
        opened = _Connection(*self._opening)
        connection = self._by_process.setdefault(process, opened)
        if connection is not opened:  # Another thread was quicker.
            opened.close()
        return connection

    @contextmanager
    def _held(self, *, labels_only: bool = False) -> Iterator[Predictor]:
        model = self._connection.model
        with model.held() as predictor:
            if model.replica:
                self._labels.adopt(model.replica)
            yield predictor

    @contextmanager
    def _learning(self) -> Iterator[LocalModel]:
        """What the block teaches is in the store, and in the replica, when it ends."""
        connection = self._connection
        with connection.writing, ExitStack() as at_the_end:  # Its calls run from the last up.
            at_the_end.callback(connection.publish)
            learner = connection.learner(self._labels)
            at_the_end.callback(learner.predictor)  # It commits, and fits if that is due.
            at_the_end.callback(self._labels.save_in, learner.trainer.writer)
            yield learner

    def _ready(self, events: Iterable[EventLike]) -> Iterable[EventLike]:
        """A generator may be slow, or use the model itself, so it runs before the model is held."""
        return list(events) if isinstance(events, Iterator) else events


class _Connection:
    """One process's reader and writer.

    The writer has a store of its own, opened at the first label. So a program that only predicts
    needs no right to write, and predictions do not wait for a commit.
    """

    def __init__(self, location: str, name: str, overrides: Overrides) -> None:
        self.model = LiveModel(location, name, overrides)
        self.writing = threading.RLock()
        self._store: Store | None = None
        self._learner: LocalModel | None = None

    def learner(self, labels: Labels) -> LocalModel:
        """Give what teaches the model that the reader is on, wherever its alias has led.

        The overrides make a new model, and never change the spec that others are using.
        """
        model = self.model
        if self._store and self._store.name != model.store.name:
            self._close_writer()
        if not self._store:
            self._store = open_store(model.location, model.store.name, writable=True)
        try:
            replica = self._store.replica()
        except NoModel:
            if model.replica:  # A new model would hide the loss of the one in use.
                raise
            replica = open_model(self._store, model.overrides)
        if not self._learner or self._learner.trainer.writer.epoch != replica.epoch:
            self._learner = LocalModel(AS_STORED, self._store, as_taught=True)
        labels.adopt(replica)
        return self._learner

    def publish(self) -> None:
        """Let the reader see what was taught."""
        if isinstance(self._store, FileStore):  # Closing saves it, and lets others write.
            self._close_writer()
        self.model.refresh()

    def close(self) -> None:
        with self.writing:
            self._close_writer()
        self.model.close()

    def _close_writer(self) -> None:
        store, self._store, self._learner = self._store, None, None
        if store:
            store.close()
