"""The model's tokens: the telling ones, and the counts of any one."""

import math
import threading
import time
from collections.abc import Iterable
from itertools import pairwise
from weakref import WeakSet

from msgspec import Struct

from stream_nb.analysis.overview import redis_command
from stream_nb.api.live_model import LiveModel
from stream_nb.counts import END, START
from stream_nb.fields import Number, Text
from stream_nb.model.features import FeatureCounts, TopFeature, commonest, look_up, top_features
from stream_nb.model.predictor import Predictor
from stream_nb.model.tables import Tables

TELLING = 6  # for each class
CHOICES = 50  # for each category field
SUGGESTED = 8  # tokens, in place of one that has no counts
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


class Token(Struct):
    field: str
    feature: str


class LookUp(Struct):
    found: list[Found]
    reason: str | None = None  # why nothing was found
    instead: list[Token] = []  # what the model does count of it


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

    def look_up(self, token: str) -> LookUp:
        """Give a token's counts in each field that knows it."""
        with self._model.held() as predictor:
            known = [found for found in look_up(predictor.tables, token) if found.counts]
            return LookUp(list(map(self._found, known))) if known else _miss(predictor, token)

    def _found(self, found: FeatureCounts) -> Found:
        counts = [
            Count(label, count, self._command(found.field, label, found.feature))
            for label, count in found.counts.items()
        ]
        return Found(found.field, found.feature, counts)

    def _still_serves(self, predictor: Predictor) -> bool:
        is_current = predictor.version == self._highlights.version
        return predictor.tables in self._ranked and (is_current or time.monotonic() < self._due)

    def _command(self, field: str, label: str, feature: str) -> str | None:
        if "://" not in self._location:
            return None
        return redis_command(self._model.store.name, field, label, feature, self._location)


def _miss(predictor: Predictor, token: str) -> LookUp:
    """Say why a token has no counts, and offer the parts of it that have."""
    fields, typed = predictor.spec.fields.values(), token.split()
    texts = [field for field in fields if isinstance(field, Text)]
    words = texts[0].feature(token).split() if texts else []
    longest = max((field.ngrams or 1 for field in texts), default=0)

    def known(tokens: Iterable[str]) -> list[Token]:
        found = (each for t in dict.fromkeys(tokens) for each in look_up(predictor.tables, t))
        return [Token(each.field, each.feature) for each in found if each.counts][:SUGGESTED]

    if len(typed) == 2:  # The page shows the edges of a text as words.
        starts, ends = typed[0] == "start", typed[1] == "end"
        if edges := known([f"{START} {typed[1]}"] * starts + [f"{typed[0]} {END}"] * ends):
            marks = f"the start and the end of a text are typed as {START} and {END}"
            return LookUp([], marks, edges)
    reason = "no learned event had it, or it was pruned as too rare"
    if texts and not words:
        reason = "it has no letter, digit or symbol that the model counts"
    elif len(words) > longest:
        counted = "single words" + " and pairs of words" * (longest > 1)
        reason = f"that is {len(words)} words, and the model counts only {counted}"
    elif any(isinstance(field, Number) for field in fields) and token.strip("+-., ")[:1].isdigit():
        reason += "; a number field keeps a mean and a spread, not counts"
    words = words[:SUGGESTED]
    return LookUp([], reason, known([*map(" ".join, pairwise(words)), *words]))
