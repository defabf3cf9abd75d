"""Scored events, kept for labels that carry only an id. They hold nothing that a mask hides."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from stream_nb.counts.scopes import qualified, unqualified
from stream_nb.errors import BadEvent
from stream_nb.fields import Text
from stream_nb.fields.tag_sets import relabelled
from stream_nb.learning.times import event_time
from stream_nb.model.events import EventReader, Events
from stream_nb.model.predictor import Predictions
from stream_nb.spec import Spec, milliseconds
from stream_nb.store.protocol import Store
from stream_nb.store.remembered import Retention, stamped, stamped_at, unstamped
from stream_nb.store.schema import REMEMBERED, damaged
from stream_nb.text import Masked


class Remembered(Struct, array_like=True):
    event: dict[str, Any]  # only the spec's fields, the id and the time
    served: tuple[str | None, float] | None  # the prediction's label and confidence

    def text(self, now: int) -> str:
        return stamped(msgspec.json.encode(self).decode(), now)


_decode = msgspec.json.Decoder(Remembered).decode


def texts_of(
    reader: EventReader,
    events: Events,
    predictions: Predictions,
    now: int,
    data: Sequence[Mapping[str, Any]] = (),
) -> dict[str, str]:
    """Give what to remember of each event that has an id. `data` has their times."""
    columns = [
        field.masked(values) if isinstance(field, Text) and field.mask else values
        for field, values in zip(reader.spec.fields.values(), events.columns, strict=True)
    ]
    rows, texts = Events(events.ids, columns, events.scopes).rows(), {}
    answers: Iterable[Any] = zip(predictions.labels, predictions.confidence, strict=True)
    if reader.spec.multilabel or reader.spec.scope:
        answers = (made.answer for made in predictions.rows())
    for i, (event, (label, chance)) in enumerate(zip(rows, answers, strict=True)):
        if event.id:
            served, sent = (label, chance) if label or chance else None, reader.sent(event)
            if name := reader.spec.time:
                with suppress(BadEvent):  # A label's own time will do, or its record's.
                    sent.setdefault(name, event_time(reader.find(data[i], name), name))
            texts[event.id] = Remembered(sent, served).text(now)
    return texts


def retention(spec: Spec, now: int) -> Retention:
    """Give the limits on remembered events. Without `remember`, none stay."""
    keep = milliseconds(spec.remember) if spec.remember else 0
    return Retention(now - keep, int(spec.remember_mb * 1e6), by_scope=bool(spec.scope))


def remember(store: Store, spec: Spec, texts: Mapping[str, str], now: int) -> None:
    """Store events by id, as `texts_of` gives them. Repeating this is harmless."""
    store.remembered.put(texts, retention(spec, now))


def recall(store: Store, spec: Spec, ids: Sequence[str], now: int | None) -> dict[str, Remembered]:
    """With no `now`, also give the events whose time is up, but which are still stored."""
    oldest, found = 0 if now is None else retention(spec, now).oldest, {}
    for id, text in store.remembered.get(ids).items():
        try:
            if stamped_at(text) >= oldest:
                found[id] = _read(unstamped(text), spec)
        except ValueError:
            raise damaged(REMEMBERED) from None
    return found


def _read(text: str, spec: Spec) -> Remembered:
    """Of the values that fields read, only a masked text is a list."""
    found = _decode(text)
    for name, value in found.event.items():
        if isinstance(value, list):
            found.event[name] = msgspec.convert(value, Masked)
    if found.served and found.served[0] and (spec.relabel or spec.relabel_within):
        label = _relabelled(found.served[0], spec)
        found.served = (label, found.served[1]) if label else None
    return found


def _relabelled(label: str, spec: Spec) -> str:
    """Give "" for a class that has been retired."""
    if spec.scope:
        scope, own = unqualified(label)
        new = _relabelled(own, spec.within(scope))
        return new and qualified(scope, new)
    names = spec.relabel or {}
    return relabelled(label, names) if spec.multilabel else str(names.get(label, label) or "")
