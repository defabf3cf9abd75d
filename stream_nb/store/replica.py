"""A copy in memory of the tables that scoring needs."""

import threading
from collections.abc import Mapping
from functools import lru_cache

import msgspec

from stream_nb.errors import StreamNBError
from stream_nb.model.calibration import Fit
from stream_nb.model.predictor import Predictor
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec

FORMAT = 1
META = "meta"
META_NUMBERS = ("version", "round", "pruned", "horizon", "seen")


class Replica:
    """One whole version of a model. Hold `lock` to read it while another thread refreshes it."""

    def __init__(self, name: str, meta: Mapping[str, str]) -> None:
        check_format(meta.get("format"))
        self.name = name
        self.meta = dict(meta)
        self.tables = Tables(self.spec)
        self.lock = threading.Lock()

    @property
    def spec(self) -> Spec:
        return stored_spec(self.meta.get("spec", ""))

    @property
    def epoch(self) -> str:
        """New whenever the model is created or imported."""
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

    def predictor(self, spec: Spec | None = None) -> Predictor:
        """Read this version under the stored spec, or under one that counts the same."""
        spec, fit = spec or self.spec, self.calibration
        fit = fit if fit and fit.holds_for(spec) else None
        return Predictor(self.name, self.version, spec, self.tables, fit, epoch=self.epoch)


def check_format(found: object) -> None:
    if found != str(FORMAT):
        raise StreamNBError(
            f"the model is stored in format {found!r}, and this stream-nb reads format {FORMAT}; "
            "if a newer stream-nb wrote it, upgrade"
        )


def fault_in(meta: Mapping[str, str]) -> str | None:
    """Say what is wrong with a model's `meta`, if anything."""
    for name in ("spec", "epoch", "version"):
        if name not in meta:
            return f"has lost its {name}"
    for name in META_NUMBERS:
        if not meta.get(name, "0").isdecimal():
            return f'holds something other than a count under "{name}"'
    return None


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
