"""The model's tokens: the telling ones, and the counts of any one."""

import math
import threading
import time
from weakref import WeakSet

from msgspec import Struct

from stream_nb.analysis.overview import redis_command
from stream_nb.api.live_model import LiveModel
from stream_nb.model.features import TopFeature, commonest, look_up, top_features
from stream_nb.model.predictor import Predictor
from stream_nb.model.tables import Tables

TELLING = 6  # for each class
CHOICES = 50  # for each category field
RANKING_TIME = 0.02  # the share of the time that may go to ranking


class Highlights(Struct):
    version: int = 0
    telling: dict[str, list[TopFeature]] = {}
    choices: dict[str, list[str]] = {}  # the commonest values of each category field


class Count(Struct):
    label: str
    count: int
    command: str | None  # None if the model is not in Redis


class Found(Struct):
    field: str
    feature: str
    counts: list[Count]  # largest first


class Glossary:
    def __init__(self, model: LiveModel) -> None:
        self._model, self._location = model, model.location
        self._highlights = Highlights()
        self._ranked: WeakSet[Tables] = WeakSet()  # Weak, so that a replaced model is freed.
        self._due = -math.inf
        self._ranking = threading.Lock()

    def highlights(self) -> Highlights:
        """Rank the model if it has changed; the longer that took last time, the less often."""
        with self._ranking:
            started = time.monotonic()
            with self._model.held() as predictor:
                if predictor.absent or self._still_serves(predictor):
                    return self._highlights
                fields, tables = predictor.spec.fields, predictor.tables
                categories = [name for name, field in fields.items() if field.type == "category"]
                telling, choices = (
                    top_features(tables, TELLING),
                    commonest(tables, categories, CHOICES),
                )
            self._highlights = Highlights(predictor.version, telling, choices)
            self._ranked = WeakSet([predictor.tables])
            self._due = started + (time.monotonic() - started) / RANKING_TIME
            return self._highlights

    def look_up(self, token: str) -> list[Found]:
        """Give a token's counts in each field that knows it."""
        with self._model.held() as predictor:
            fields = look_up(predictor.tables, token)
        return [
            Found(
                found.field,
                found.feature,
                [
                    Count(label, count, self._command(found.field, label, found.feature))
                    for label, count in found.counts.items()
                ],
            )
            for found in fields
            if found.counts
        ]

    def _still_serves(self, predictor: Predictor) -> bool:
        is_current = predictor.version == self._highlights.version
        return predictor.tables in self._ranked and (is_current or time.monotonic() < self._due)

    def _command(self, field: str, label: str, feature: str) -> str | None:
        if "://" not in self._location:
            return None
        return redis_command(self._model.store.name, field, label, feature, self._location)
