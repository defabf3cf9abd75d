"""A model that is followed in the background, for programs that serve it from many threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stream_nb.api.model import AS_STORED, Copied, Model
from stream_nb.errors import NoModel
from stream_nb.learning.local import LocalModel
from stream_nb.model.predictor import Predictor
from stream_nb.spec import Overrides
from stream_nb.store import open_store
from stream_nb.store.file import FileStore
from stream_nb.store.protocol import Store
from stream_nb.workers.follower import Follower


class LiveModel(Model):
    """Predictions never wait for the store, and go on from the last replica while it is away.

    It learns through a second connection, made at the first label. So a program that only
    predicts needs no right to write, and predictions do not wait for a commit.
    """

    def __init__(self, location: str, name: str, overrides: Overrides = AS_STORED) -> None:
        super().__init__(open_store(location, name, writable=False), overrides)
        self.location = location
        self._writer: Model | None = None
        self._epoch = ""  # of the model that the writer knows
        self._writing = threading.RLock()
        try:
            self.follower = Follower(self._store, overrides)
        except BaseException:
            self._store.close()
            raise

    @property
    def store(self) -> Store:
        """The model in use, which changes when its alias moves."""
        return self.follower.store

    def close(self) -> None:
        with self._writing:
            self._close_writer()
        self.follower.close()
        super().close()

    @contextmanager
    def held(self) -> Iterator[Predictor]:
        """Keep the model at one version while a block uses it."""
        with self.follower.predictor() as predictor:
            yield predictor or self._absent(self.follower.problem or "there is no model yet")

    @contextmanager
    def learning(self) -> Iterator[LocalModel]:
        """What the block teaches is in the store, and in the replica, when it ends."""
        with self._writing:
            try:
                writer = self._current_writer()
                try:
                    yield writer.learner()
                finally:
                    writer.predictor()  # It commits what is waiting, and fits if that is due.
            finally:
                if isinstance(self.store, FileStore):  # Closing saves it, and lets others write.
                    self._close_writer()
                self.follower.refresh()

    def note(self, name: str) -> str | None:
        replica = self.follower.replica
        return replica.meta.get(name) if replica else None

    def revise_note(self, name: str, revise: Callable[[str | None], str]) -> None:
        assert self._writer, "only while learning"
        self._writer.revise_note(name, revise)

    def export(self, path: Path) -> Copied:
        with Model.open(self.location, self.store.name, own=True) as reader:
            return reader.export(path)

    def _current_writer(self) -> Model:
        """The overrides make a new model, and never change the spec that others are using."""
        if self._writer and self._writer.store.name != self.store.name:
            self._close_writer()
        store = self._writer.store if self._writer else None
        store = store or open_store(self.location, self.store.name, writable=True)
        self._writer = self._writer or Model(store)
        try:
            if store.replica().epoch != self._epoch:  # It was replaced, as by an import.
                self._writer = Model(store)
        except NoModel:
            if self.follower.replica:  # A new model would hide the loss of the one in use.
                raise
            self._writer = Model(store, self.overrides)
        self._writer.learner()
        self._epoch = store.replica().epoch
        return self._writer

    def _close_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()
