"""The events that wait for a label, in the order in which their labels would teach the most.

An event's **gap** is how far the model's best class is ahead of its second. Small gaps come first,
but the classes guessed take **turns**, so that one confusion does not fill a sitting. A **suspect**
has a label already, which `stream-nb suspects` doubts. Those come before all others.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from stream_nb.kernels.types import Floats, Ints
from stream_nb.model.events import Event, EventReader, Events
from stream_nb.model.predictor import Predictor
from stream_nb.model.scores import Scores
from stream_nb.serde.codecs import decode

MOST_EVENTS = 1000  # held for each scope; the oldest make room
MOST_IN_ALL, MOST_BYTES = 10_000, 16_000_000
LISTED_EVENTS, LISTED_BYTES = 30, 100_000
RECENT_TURNS = 20  # answers for which a guessed class stays behind the others


class Doubt(Struct):
    guess: str | None = None
    confidence: float | None = None  # None until the model is calibrated
    suspect: str | None = None  # the label that it has


class Queued(Struct):
    key: str
    data: bytes  # as JSON, without the prediction
    event: Event
    timestamp: int
    doubt: Doubt
    gap: float = 0.0
    ranked_by: tuple[str, int] | None = None  # the model's epoch and version


class Item(Struct, kw_only=True):
    """An event as the page shows it."""

    key: str
    event: str  # The page sends this back as it is, since JavaScript would round large numbers.
    values: dict[str, str]  # by field, as a person would type them
    label: str | None = None
    doubt: Doubt | None = None


class ReviewQueue:
    def __init__(self) -> None:
        self.waiting: dict[str, Queued] = {}
        self.overflowed = set[str | None]()  # scopes
        self._bytes, self._held = 0, Counter[str | None]()
        self._turns = defaultdict[str | None, deque[str | None]](lambda: deque(maxlen=RECENT_TURNS))

    def within(self, scope: str | None) -> list[Queued]:
        return [each for each in self.waiting.values() if each.event.scope == scope]

    def add(self, waiting: Queued) -> None:
        self.discard(waiting.key)
        self.waiting[waiting.key] = waiting
        self._bytes += len(waiting.data)
        self._held[waiting.event.scope] += 1

    def discard(self, key: str) -> None:
        if gone := self.waiting.pop(key, None):
            self._bytes -= len(gone.data)
            self._held[gone.event.scope] -= 1

    def note_turn(self, key: str) -> None:
        """Note that a person has answered an event."""
        if answered := self.waiting.get(key):
            self._turns[answered.event.scope].append(answered.doubt.guess)

    def trim(self, *, only_bytes: bool = False) -> None:
        """The scope that takes the most room gives up its oldest, so none pushes the rest out."""

        def is_over(held: int) -> bool:
            are_many = held > MOST_EVENTS or len(self.waiting) > MOST_IN_ALL
            return self._bytes > MOST_BYTES or (are_many and not only_bytes)

        if not is_over(max(self._held.values(), default=0)):
            return
        taken, depths = Counter[str | None](), []
        for each in sorted(self.waiting.values(), key=attrgetter("timestamp"))[::-1]:
            taken[each.event.scope] += len(each.data)
            depths.append((taken[each.event.scope], each.key, each.event.scope))
        for _, key, scope in sorted(depths, reverse=True):
            if is_over(self._held[scope]):
                self.discard(key)
                self.overflowed.add(scope)

    def in_order(self, scope: str | None = None) -> list[Queued]:
        """Keys are hashes, so events that the model cannot tell apart come at random."""
        turns, placed = Counter(self._turns.get(scope, ())), []
        for each in sorted(self.within(scope), key=attrgetter("gap", "key")):
            if each.doubt.suspect:
                placed.append((-1, -(each.doubt.confidence or 0), each))
            else:
                placed.append((turns[each.doubt.guess], each.gap, each))
                turns[each.doubt.guess] += 1
        return [each for *_, each in sorted(placed, key=lambda place: place[:2])]


def rank(events: Sequence[Queued], predictor: Predictor) -> None:
    """Give one scope's events the model's latest guesses and gaps."""
    for each in events:
        each.ranked_by = predictor.epoch, predictor.version
        each.doubt, each.gap = Doubt(), 0.0
    if not events or predictor.untrained_in(events[0].event.scope):
        return
    unranked = iter(events)
    for scores in predictor.scored(Events.of([each.event for each in events])):
        guesses, confidence, gaps = _doubts(predictor, scores)
        for guess, chance, gap in zip(guesses, confidence.tolist(), gaps.tolist(), strict=True):
            each = next(unranked)
            each.doubt = Doubt(scores.classes[guess], chance if predictor.calibration else None)
            each.gap = gap


def _doubts(predictor: Predictor, scores: Scores) -> tuple[Ints, Floats, Floats]:
    """Give guesses, their chances and gaps. For tags, go by the one nearest to even odds."""
    if predictor.spec.multilabel:
        events, tags = np.arange(scores.bag.events), np.abs(scores.joint).argmin(axis=1)
        chances = predictor.probabilities(scores)[events, tags]
        return tags, chances, np.abs(scores.joint[events, tags])
    best, second = scores.leaders(2)[1].T
    return *predictor.choose(scores), (best - second) * scores.scale


def split(record: Mapping[str, Any]) -> tuple[dict[str, Any], Doubt]:
    """Take the prediction out of a record for review. `score --attach` may give it any name."""
    for name, value in reversed(list(record.items())):
        if isinstance(value, dict) and "log_posteriors" in value:
            event = {other: held for other, held in record.items() if other != name}
            return event, msgspec.convert(value, Doubt)
    return dict(record), Doubt()


def listed(events: Iterable[Queued], reader: EventReader) -> list[Item]:
    """Give the first events, as many as the page takes."""
    items, size = list[Item](), 0
    for each in events:
        if len(items) == LISTED_EVENTS or size >= LISTED_BYTES:
            break
        event, values, doubt = each.data.decode(), as_typed(each.data, reader), each.doubt
        items.append(
            Item(key=each.key, event=event, values=values, label=doubt.suspect, doubt=doubt)
        )
        size += len(each.data)
    return items


def as_typed(data: bytes, reader: EventReader) -> dict[str, str]:
    typed, event = {}, decode(data)
    for name, field in reader.spec.fields.items():
        value = reader.find(event, name)
        if isinstance(value, list | dict):
            typed[name] = ("\n" if field.type == "text" else ", ").join(map(str, value))
        elif isinstance(value, str):
            typed[name] = value
        elif value is not None:
            point = getattr(field, "decimal", None) or "."
            typed[name] = msgspec.json.encode(value).decode().replace(".", point)
    return typed
