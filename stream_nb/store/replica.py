"""A copy in memory of the tables that scoring needs."""

import threading
from collections.abc import Mapping
from functools import lru_cache

import msgspec

from stream_nb.counts import Delta
from stream_nb.errors import StreamNBError
from stream_nb.model.calibration import Fit
from stream_nb.model.predictor import Predictor
from stream_nb.model.scores import ScorerCache
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec
from stream_nb.store.changes import Changes, merge


class Replica:
    """One whole version of a model. Hold `lock` to read it while another thread refreshes it."""

    def __init__(self, name: str, meta: Mapping[str, str]) -> None:
        self.name = name
        self.meta = dict(meta)
        self.tables, self._scorers = Tables(self.spec), ScorerCache()
        self.lock = threading.RLock()
        # For a reader that overrides the spec: the stored fit at the time that the reader last made
        # a fit of its own, and that own fit. See `learning.own_fit`.
        self.own_fit: tuple[Fit | None, Fit | None] = None, None

    @property
    def spec(self) -> Spec:
        return stored_spec(self.meta.get("spec", ""))

    @property
    def format(self) -> int:
        return int(self.meta["format"])

    @property
    def epoch(self) -> str:
        """New whenever the model is created, imported or migrated."""
        return self.meta["epoch"]

    @property
    def version(self) -> int:
        return int(self.meta["version"])

    @property
    def is_caught_up(self) -> bool:
        """Whether its first learner has got through the records that were waiting for it."""
        return "caught_up" in self.meta

    @property
    def calibration(self) -> Fit | None:
        stored = self.meta.get("calibration")
        return _calibration(stored) if stored else None

    def apply(self, changes: Changes) -> None:
        with self.lock:
            if changes.counts:
                self.tables.assign(changes.counts)
            merge(self.meta, changes.meta)

    def advance(self, delta: Delta | None, meta: Mapping[str, str | None]) -> None:
        """Go on to the next version, by a commit of this process's."""
        with self.lock:
            if delta:
                self.tables.add(delta)
            self.meta["version"] = str(self.version + 1)
            merge(self.meta, meta)

    def predictor(self, spec: Spec | None = None) -> Predictor:
        """Read this version under the stored spec, or under one that counts the same."""
        spec, fit = spec or self.spec, self.calibration
        if fit and not fit.holds_for(spec):
            own = self.own_fit[1]
            fit = own if own and own.holds_for(spec) else None
        version, scorers = self.version, self._scorers
        return Predictor(self.name, version, spec, self.tables, fit, None, self.epoch, scorers)


@lru_cache(maxsize=8)
def stored_spec(text: str) -> Spec:
    try:
        return Spec.stored(msgspec.json.decode(text, type=dict))
    except ValueError as error:
        raise StreamNBError(f"`spec` in the model's `meta` is damaged: {error}") from None


@lru_cache(maxsize=8)
def _calibration(text: str) -> Fit | None:
    try:
        return msgspec.json.decode(text, type=Fit)
    except ValueError:
        return None  # Predictions say so, and a learner fits it again.
