"""What the page asks of the model itself.

An **inspection** is one event's prediction, with how each word bore on it. A **look-up** is one
token's counts by class, or the reason why it has none. The **highlights** are each class's
strongest tokens and each category's commonest values.
"""

import re
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from heapq import nlargest
from itertools import islice, pairwise
from typing import Any, Self
from weakref import WeakKeyDictionary

from msgspec import Struct

from stream_nb.api.model import LiveModel
from stream_nb.api.overview import redis_command
from stream_nb.console import fence
from stream_nb.counts import END, START
from stream_nb.counts.scopes import names_within
from stream_nb.errors import BadEvent
from stream_nb.fields import Binned, Category, Field, Number, Text
from stream_nb.fields.values import as_label
from stream_nb.model.classes import ClassNames
from stream_nb.model.events import Event, EventReader, find
from stream_nb.model.explanation import Explanation
from stream_nb.model.features import (
    FeatureCounts,
    TopFeature,
    alone,
    commonest,
    look_up,
    top_features,
)
from stream_nb.model.predictor import Prediction, Predictor
from stream_nb.model.tables import Tables
from stream_nb.pacing import TimeBudget
from stream_nb.serde.codecs import decode
from stream_nb.spec import Spec
from stream_nb.spelling import near_name

CLASSES = 100  # The page shows a few, and follows those as they move.
REASONS = 5  # on each side
PIECES = 2000  # of each text
SUGGESTED = 8  # tokens, in place of one that has no counts
STRONGEST = 6  # tokens for each class
CHOICES = 50  # for each category field
RANKING_TIME = 0.02  # the share of the time that may go to ranking
RANKED_SCOPES = 100  # whose highlights are kept


class Inspection(Struct):
    prediction: Prediction | None = None  # None if a field cannot be read
    chances: list[tuple[str, float]] = []  # of the likeliest classes, calibrated if the model is
    explanation: Explanation | None = None
    texts: dict[str, list[tuple[str, float]]] = {}  # by field: its pieces, each with its weight
    faults: dict[str, str] = {}  # by field: why its value cannot be read
    unknown: list[str] = []  # the fields whose value the model has never counted

    @classmethod
    def of(cls, predictor: Predictor, body: bytes, scope: str | None) -> Self:
        reader = EventReader(predictor.spec)
        data = reader.claimed(decode(body), scope)
        if faults := _faults(predictor.spec, data):
            return cls(faults=faults)
        event = reader.event(data)
        [prediction] = predictor.predict([event])
        if predictor.untrained_in(scope):
            return cls(prediction)
        scores = predictor.scores([event])
        chances = zip(scores.classes, predictor.probabilities(scores)[0].tolist(), strict=True)
        explanation = predictor.explanation(
            scores, 0, scores.classes[predictor.choose(scores)[0][0]]
        )
        contents = zip(predictor.spec.fields.items(), event.content, strict=True)
        texts = {
            name: list(islice(explanation.shade(name, field.tokenizer.pieces(text)), PIECES))
            for (name, field), text in contents
            if isinstance(field, Text) and text
        }
        likeliest = nlargest(CLASSES, chances, key=lambda c: (c[0] == explanation.winner, c[1]))
        unknown = _unknown(predictor, event)
        return cls(prediction, likeliest, explanation.shortened(REASONS), texts, unknown=unknown)


def _faults(spec: Spec, data: Mapping[str, Any]) -> dict[str, str]:
    faults = {}
    for name, field in spec.fields.items():
        try:
            if (value := find(data, name)) is not None:
                field.read(value)
        except BadEvent as error:
            faults[name] = _fault(field, error)
    return faults


def _fault(field: Field, error: BadEvent) -> str:
    """Say what to type. The error itself is for whoever writes the spec."""
    if isinstance(field, Number | Binned):
        return f"type a number in digits, such as 1234{field.decimal or '.'}5"
    if field.vector_size and not isinstance(field, Text):
        return f"type {field.vector_size:,} numbers, with commas between them"
    return f"this {error}"


def _unknown(predictor: Predictor, event: Event) -> list[str]:
    unknown = []
    for (name, field), value in zip(predictor.spec.fields.items(), event.content, strict=True):
        if isinstance(field, Category | Binned) and value is not None:
            point = (field.decimal or ".") if isinstance(field, Binned) else "."
            [found] = look_up(predictor.tables, str(value).replace(".", point), [name], event.scope)
            if not found.counts:
                unknown.append(name)
    return unknown


class TypedClass(Struct):
    label: str  # as the model would spell it
    is_new: bool
    near: str | None = None  # the class for which a new name may be a slip


def class_named(model: LiveModel, typed: str, scope: str | None) -> TypedClass:
    with fence.held(model, scope) as predictor:
        spec, held = predictor.spec, fence.classes_in(predictor.tables, scope)
    if scope:
        spec, held = spec.within(scope), names_within(scope, held)
    classes = list(spec.by_name(dict.fromkeys(held, 1)))
    known, label = spec.classes or classes, as_label(typed)
    with suppress(BadEvent):  # Sending it tells the person why the model does not take it.
        label = ClassNames(spec, classes).class_of(label)
    is_new = label not in known
    return TypedClass(label, is_new, near_name(label, known) if is_new else None)


class ClassCount(Struct):
    label: str
    count: int
    command: str | None  # None if the model is not in Redis


class FoundFeature(Struct):
    field: str
    feature: str
    counts: list[ClassCount]  # largest first


class Suggestion(Struct):
    field: str
    feature: str


class LookUp(Struct):
    found: list[FoundFeature]
    reason: str | None = None  # why nothing was found, or something else
    instead: list[Suggestion] = []  # what the model does count of it


def counts_of(model: LiveModel, token: str, scope: str | None) -> LookUp:
    """Give a token's counts in each field that knows it."""
    with fence.held(model, scope) as predictor:

        def counted(token: str) -> list[FeatureCounts]:
            found = [] if predictor.absent else look_up(predictor.tables, token, scope=scope)
            return [each for each in found if each.counts]

        known = counted(token)
        reason = None
        if not known and (mask := _mask_of(predictor.spec, token)):
            known = counted(mask)
            reason = f"it is never stored, and is counted as {mask}"
        if not (known or reason):
            return _miss(predictor.spec, token, counted)
    where = predictor.name, model.location, scope
    return LookUp([_with_commands(each, *where) for each in known], reason)


def _mask_of(spec: Spec, token: str) -> str | None:
    """Give what stands for an address or a long number."""
    texts = [field for field in spec.fields.values() if isinstance(field, Text)]
    words = [word for field in texts for word in field.feature(token).split()]
    masks = (word for word in words if re.fullmatch(r"<.+>", word) and word != token.strip())
    return next(masks, None) if len(token.split()) == 1 else None


def _with_commands(
    found: FeatureCounts, model: str, location: str, scope: str | None
) -> FoundFeature:
    def command(label: str) -> str | None:
        if "://" not in location:
            return None
        return redis_command(model, found.field, label, found.feature, location, scope)

    counts = [ClassCount(label, count, command(label)) for label, count in found.counts.items()]
    return FoundFeature(found.field, found.feature, counts)


def _miss(spec: Spec, token: str, counts: Callable[[str], list[FeatureCounts]]) -> LookUp:
    """Say why a token has no counts, and offer the parts of it that have."""
    fields, typed = spec.fields.values(), token.split()
    texts = [field for field in fields if isinstance(field, Text)]
    words = texts[0].feature(token).split() if texts else []
    longest = max((field.ngrams or 1 for field in texts), default=0)

    def known(tokens: Iterable[str]) -> list[Suggestion]:
        found = (each for t in dict.fromkeys(tokens) for each in counts(t))
        return [Suggestion(each.field, each.feature) for each in found][:SUGGESTED]

    if len(typed) == 2:  # The page shows the edges of a text as words.
        pairs = [f"{START} {typed[1]}"] if typed[0] == "start" else []
        if typed[1] == "end":
            pairs.append(f"{typed[0]} {END}")
        if edges := known(pairs):
            marks = f"the start and the end of a text are typed as {START} and {END}"
            return LookUp([], marks, edges)
    reason = "no learned event had it, or it was pruned as too rare"
    if texts and not words:
        reason = "it has no letter, digit or symbol that the model counts"
    elif len(words) > longest:
        counted = "single words and pairs of words" if longest > 1 else "single words"
        reason = f"that is {len(words)} words, and the model counts only {counted}"
    elif any(isinstance(field, Number) for field in fields) and token.strip("+-., ")[:1].isdigit():
        reason += "; a number field keeps a mean and a spread, not counts"
    words = words[:SUGGESTED]
    return LookUp([], reason, known([*map(" ".join, pairwise(words)), *words]))


class Highlights(Struct):
    version: int = 0
    strongest: dict[str, list[TopFeature]] = {}  # by class
    choices: dict[str, list[str]] = {}  # by category field


class HighlightCache:
    """Ranking takes a pass over the model, so the longer it took last time, the less often."""

    def __init__(self, model: LiveModel) -> None:
        self._model = model
        # By scope, and weak so that a replaced model is freed.
        self._ranked = WeakKeyDictionary[Tables, dict[str | None, Highlights]]()
        self._budget = TimeBudget(RANKING_TIME)
        self._ranking = threading.Lock()

    def current(self, scope: str | None) -> Highlights:
        with self._ranking, fence.held(self._model, scope) as predictor:
            if predictor.absent:
                return Highlights()
            ranked = self._ranked.setdefault(predictor.tables, {})
            held = ranked.pop(scope, None)
            if not held or (held.version != predictor.version and self._budget.is_due):
                fields = predictor.spec.fields
                categories = [name for name, field in fields.items() if field.type == "category"]
                with self._budget.spending():
                    tables = alone(predictor.tables, scope)
                    found = top_features(tables, STRONGEST), commonest(tables, categories, CHOICES)
                held = Highlights(predictor.version, *found)
            if len(ranked) >= RANKED_SCOPES:
                del ranked[next(iter(ranked))]
            ranked[scope] = held
            return held
