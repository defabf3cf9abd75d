"""Turn a person's answer into a label event, and find out what became of it.

An **answer** is the label that a person gives an event in the page. It is sent so that it outranks
the event's earlier labels. An event's **key** names it as the model's `identity` does, and is how
the review queue learns that it has been answered.

That a learner has read an answer does not show that it learned it: the record may have become a
dead letter, or lost to another. So an answer is *learned* only if the model's ledger says so.
"""

import math
from collections import OrderedDict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from stream_nb.api.model import LiveModel
from stream_nb.console import fence
from stream_nb.counts.scopes import own_name, qualified
from stream_nb.errors import BadEvent
from stream_nb.fields import Text
from stream_nb.fields.values import as_name
from stream_nb.learning.contents import ContentPool
from stream_nb.learning.labels import LabelBatch, Labelled, LabelReader
from stream_nb.learning.ledger import Ledger
from stream_nb.learning.times import is_missing
from stream_nb.model.events import Event
from stream_nb.spec import Spec
from stream_nb.store.protocol import now
from stream_nb.store.replica import Replica
from stream_nb.store.schema import LABEL_NUMBERS, OFFSETS
from stream_nb.transport.protocol import Positions

REMEMBERED_LABELS = 100_000

# `read` is all that can be said of a model that keeps no ledger.
State = Literal["sent", "read", "learned", "refused", "dismissed"]


class Known(NamedTuple):
    """What the labels topic last said of an event."""

    label: str | None = None  # as its scope names it
    is_confirmed: bool = False  # A person was shown that label, and kept it.
    version: float | None = None  # the greatest, under the spec's `order`


class Answered(Struct):
    """An event's latest answer."""

    key: str
    data: bytes  # the event, as JSON
    labelled: Labelled
    ends: Positions  # Once the model's offsets have reached these, a learner has read it.
    state: State = "sent"

    @property
    def scope(self) -> str | None:
        return self.labelled.event.scope


def own_label(labelled: Labelled) -> str | None:
    """Give a label as people know it, without its scope."""
    label = labelled.label
    return own_name(label) if label and labelled.event.scope else label


class Answers:
    """Remembers which events the latest labels were about, under one spec."""

    def __init__(self, spec: Spec, classes: Collection[str] = ()) -> None:
        self.spec = spec
        self.reader = LabelReader(spec, classes)
        self._known: OrderedDict[str, Known] = OrderedDict()
        self._newest: float | None = None  # of all versions

    @property
    def can_correct(self) -> bool:
        return bool(self.spec.id and self.spec.corrections)

    def key(self, event: Event) -> str:
        """Name an event as the model's `identity` does. One with no id goes by its content."""
        made_up = self._made_up_id(event)
        id = event.id if event.id and made_up not in event.id else qualified(event.scope, made_up)
        return _digest([id] if self.spec.identity == "id" else [id, self._content(event)])

    def known(self, key: str) -> Known:
        return self._known.get(key, Known())

    def note(self, labelled: Labelled, *, confirms: bool = False) -> str:
        """Take in a label that is in the topic, and give its event's key."""
        key = self.key(labelled.event)
        self._remember(key, Known(own_label(labelled), confirms, labelled.details.version))
        return key

    def note_version(self, labelled: Labelled) -> None:
        """Take in its version alone. A send that fails may still arrive, and must be outranked."""
        key = self.key(labelled.event)
        self._remember(key, self.known(key)._replace(version=labelled.details.version))

    def label_event(self, data: Mapping[str, Any], label: str | None) -> dict[str, Any]:
        """Give the event with its label, or with None its retraction.

        It keeps the fields that this model does not read, since another may learn from the topic.
        """
        spec, event = self.spec, self.reader.events.event(data)
        sent = {name: value for name, value in data.items() if name != "retract"}
        if label is None:
            sent["retract"] = True
        else:
            sent[spec.label] = spec.as_written(spec.read_label(label))
        for path in spec.id_paths:
            if not as_name(self.reader.events.find(data, path)):
                sent[path] = self._made_up_id(event)
        if spec.authority:
            sent[spec.authority.path] = spec.authority.order[-1]
        if spec.time and is_missing(self.reader.events.find(data, spec.time)):
            sent[spec.time] = now()
        if spec.order:
            sent[spec.order] = self._next_version(sent, spec.order, self.key(event))
        return sent

    def _remember(self, key: str, known: Known) -> None:
        version = _greatest(known.version, self._known.pop(key, Known()).version)
        self._known[key] = known._replace(version=version)
        self._newest = _greatest(version, self._newest)
        if len(self._known) > REMEMBERED_LABELS:
            self._known.popitem(last=False)

    def _next_version(self, data: Mapping[str, Any], order: str, key: str) -> float:
        """Step just past the event's versions so far, so that its next real one still wins."""
        own = None
        if self.reader.events.find(data, order) not in (None, ""):
            own = self.reader.read(data, None).details.version
        if (latest := _greatest(own, self.known(key).version)) is None:
            latest = now() if self._newest is None else self._newest
        return math.nextafter(latest, math.inf) if abs(latest) < 2**52 else int(latest) + 1

    def _made_up_id(self, event: Event) -> str:
        """Stand in for an id that the event lacks, or for a part of one."""
        return f"console-{_digest(self._content(event))}"

    def _content(self, event: Event) -> list[Any]:
        """A change of case or spacing in a text makes no other event."""
        return [
            (value or "").casefold().split() if isinstance(field, Text) else value
            for field, value in zip(self.spec.fields.values(), event.content, strict=True)
        ]


class Verdicts:
    """Asks a live model's store what became of answers."""

    def __init__(self, model: LiveModel) -> None:
        self._model = model
        self._ledger: tuple[Replica, Ledger] | None = None

    def judge(self, answers: Sequence[Answered], spec: Spec) -> None:
        """Judge one scope's. The offsets are read first, so the ledger holds all that they pass."""
        offsets = self._model.store.read_all(OFFSETS)
        read = [a for a in answers if all(offsets.get(p, 0) >= end for p, end in a.ends.items())]
        if not (spec.id and spec.corrections):
            for answer in read:
                answer.state = "read"
        elif read:
            held = self._are_held(LabelBatch.of([answer.labelled for answer in read]), spec)
            for answer, is_right in zip(read, held, strict=False):
                answer.state = "learned" if is_right else "refused"

    def _are_held(self, batch: LabelBatch, spec: Spec) -> list[bool]:
        """Tell whether each event counts under its label. Give nothing if the model has moved."""
        self._model.refresh()
        store, replica = self._model.store, self._model.replica
        if not replica or self._model.problem or spec.differences(replica.spec):
            return []
        if not self._ledger or self._ledger[0] is not replica:
            self._ledger = replica, Ledger(store, replica)
        with replica.lock:  # It is not held while the store is asked, or predictions would wait.
            fingerprints = ContentPool.of(replica.tables, batch).fingerprints
            theirs = fence.classes_in(replica.tables, next(iter(batch.events.scopes), None))
            classes = LabelReader(replica.spec, theirs).names
        names = dict[str | None, str]()  # Another spelling may have started a class meanwhile.
        for label in filter(None, set(batch.labels)):
            with suppress(BadEvent):
                names[label] = classes.class_of(label)
        lookup = self._ledger[1].look_up(batch.events, fingerprints)
        numbers = lookup.entries["label"].tolist()
        held = list(map(store.read(LABEL_NUMBERS, list(set(numbers))).get, numbers))
        found = zip(lookup.slots.tolist(), batch.labels, strict=True)
        return [slot >= 0 and held[slot] == names.get(label, label) for slot, label in found]


def _digest(value: list[Any]) -> str:
    return blake2b(repr(value).encode(), digest_size=12).hexdigest()


def _greatest(*versions: float | None) -> float | None:
    return max((version for version in versions if version is not None), default=None)
