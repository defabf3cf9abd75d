"""A stored model, as the command line, the console and `connect` read it.

A `Model` serves one command, and asks the store at each call. A `LiveModel` serves a program that
goes on running, from a replica that is followed in the background. Neither learns.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from stream_nb.api.overview import Overview
from stream_nb.counts import CLASSES
from stream_nb.errors import NoModel, StreamNBError
from stream_nb.learning import pruning
from stream_nb.learning.fitter import needs_own_fit, own_fit
from stream_nb.learning.trainer import Trainer
from stream_nb.model.events import Event, EventReader
from stream_nb.model.features import FeatureCounts, TopFeature, look_up, names_of, top_features
from stream_nb.model.predictor import Predictor
from stream_nb.model.tables import Tables
from stream_nb.model.tags.predictor import TagPredictor
from stream_nb.spec import AS_STORED, Overrides
from stream_nb.store import modelfile, open_store
from stream_nb.store.changes import Changes
from stream_nb.store.protocol import Store
from stream_nb.workers.follower import Follower


class Copied(NamedTuple):
    """What an export or an import held."""

    model: str
    version: int
    events: int


class PruneReport(NamedTuple):
    features: int
    before: int  # stored counts
    after: int
    commonest: int  # the largest total of any feature that goes


class Model:
    """A stored model, read under the user's overrides. Each call sees the store as it then is."""

    def __init__(self, store: Store, overrides: Overrides = AS_STORED) -> None:
        self.store, self.overrides = store, overrides

    @staticmethod
    def open(
        location: str,
        name: str,
        overrides: Overrides = AS_STORED,
        *,
        writable: bool = False,
        discarding: bool = False,
        own: bool = False,
    ) -> "Model":
        """Open a Redis URL or a file. The options are those of `open_store`."""
        writable = writable or discarding
        store = open_store(location, name, writable=writable, discarding=discarding, own=own)
        return Model(store, overrides)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()

    def predictor(self) -> Predictor:
        """Give the model as it stands. Where there is none, its predictions abstain and say so."""
        try:
            replica = self.store.replica()
        except NoModel as error:
            return _absent(self.store, self.overrides, str(error))
        spec = self.overrides.over(replica.spec)
        spec.check_classes(replica.spec, replica.tables.classes)
        for _ in own_fit(self.store, replica, spec):
            pass
        return replica.predictor(spec)

    def predictor_for(self, read: Callable[[EventReader], Event]) -> Predictor:
        """Give one that is right for a single event. Of a large model it reads only a part."""
        with suppress(NoModel):
            spec = self.store.meta().spec
            if self.overrides.over(spec) == spec:  # Otherwise it may have to be fitted anew.
                part = self.store.excerpt(lambda r: r.tables.names([read(EventReader(r.spec))]))
                if not needs_own_fit(part, spec):
                    return part.predictor()
        return self.predictor()

    def overview(self, scope: str | None = None) -> Overview:
        return Overview.of(self.store, self.store.excerpt(lambda _: {}), scope=scope)

    def top_features(self, most: int, scope: str | None = None) -> dict[str, list[TopFeature]]:
        """List each class's strongest features."""
        if scope:
            return top_features(self.store.replica().tables, most, scope)
        return self.store.top_features(most)

    def look_up(self, token: str, scope: str | None = None) -> list[FeatureCounts]:
        tables = self.store.excerpt(lambda r: names_of(r.tables, token)).tables
        return look_up(tables, token, scope=scope)

    def export(self, path: Path) -> Copied:
        """Write one consistent version to a file, which replaces nothing but a model."""
        if os.path.exists(path) and not modelfile.is_model(path):
            raise StreamNBError(f"{path} exists and is not a model file, so it is left alone")
        pages = _Counted(self.store.backup.export())
        modelfile.save(path, self.store.name, pages)
        return pages.copied(self.store.name)

    def restore(self, path: Path, *, overwrite: bool) -> Copied:
        """Become the model in a file, all or nothing."""
        pages = _Counted(modelfile.load(path)[1])
        self.store.backup.restore(pages, overwrite=overwrite)
        return pages.copied(self.store.name)

    def prune(self, keep: Callable[[int], int], *, dry_run: bool = False) -> PruneReport:
        """Delete the rarest features, until `keep(size)` of the stored counts are left."""
        tables = self.store.replica().tables
        before, target = tables.size, keep(tables.size)
        pruned = pruning.preview(tables, target)
        if pruned.counts and not dry_run:
            pruning.prune(Trainer(self.store, AS_STORED).writer, target)
        return PruneReport(pruned.features, before, before - pruned.counts, pruned.commonest)

    def drop(self) -> None:
        if not self.store.backup.drop():
            raise NoModel(f"there is no model {self.store.name!r} in {self.store.address}")


class LiveModel(Follower):
    """Any thread may use it. Predictions never wait for the store, and go on while it is away."""

    def __init__(self, at: str | Store, name: str, overrides: Overrides = AS_STORED) -> None:
        self.location, self.overrides = at if isinstance(at, str) else at.address, overrides
        self._opened = open_store(at, name, writable=False) if isinstance(at, str) else at
        try:
            super().__init__(self._opened, overrides)
        except BaseException:
            self._opened.close()
            raise

    def close(self) -> None:
        super().close()
        self._opened.close()

    @contextmanager
    def held(self) -> Iterator[Predictor]:
        """Keep the model at one version while a block uses it."""
        with self.predictor() as predictor:
            reason = self.problem or "there is no model yet"
            yield predictor or _absent(self.store, self.overrides, reason)


def _absent(store: Store, overrides: Overrides, reason: str) -> Predictor:
    spec = overrides.fresh()
    kind = TagPredictor if spec.multilabel else Predictor
    return kind(store.name, 0, spec, Tables(spec), None, absent=reason)


class _Counted:
    """Notes the version and the classes as an export's pages go by."""

    def __init__(self, pages: Iterable[Changes]) -> None:
        self._pages, self._version, self._classes = pages, 0, dict[str, int]()

    def __iter__(self) -> Iterator[Changes]:
        for page in self._pages:
            self._version = int(page.meta.get("version") or self._version)
            if page.counts and CLASSES in page.counts.keys:
                self._classes |= page.counts.dicts()[CLASSES]
            yield page

    def copied(self, model: str) -> Copied:
        return Copied(model, self._version, sum(self._classes.values()))
