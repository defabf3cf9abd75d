"""What goes into learning: events with their labels, and all that ranks one label against another.

A `LabelBatch` holds them by column, and is what a trainer learns. A `Labelled` is one of its rows,
for the tools that take labels one at a time. Neither is ever changed: each step gives a new one.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from types import EllipsisType
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from stream_nb import serde
from stream_nb.counts.scopes import all_qualified, qualified
from stream_nb.errors import BadEvent, Reason
from stream_nb.fields.values import as_label
from stream_nb.kernels.ledger import LEARN
from stream_nb.kernels.types import Ints
from stream_nb.learning import times
from stream_nb.model.classes import names_for
from stream_nb.model.events import Event, EventReader, Events
from stream_nb.spec import Spec
from stream_nb.transport.protocol import Record


class Details(Struct, frozen=True, gc=False):
    """What only some labels have."""

    version: float | None = None  # the event's own `order`; an int stays exact
    rank: int = 0  # of the label's source, under `authority`
    bare: bool = False  # It has an id and none of the fields.
    unchanged: tuple[str, ...] = ()  # fields that it leaves out because they are as they were
    may_return: bool = False  # It is a retraction whose content a later record may refer to.
    served: tuple[str | None, float] | None = None  # the label and confidence that a scorer gave
    cells: Mapping[str, Any] | None = None  # its whole row, if it came straight from a file
    packed: bytes | None = None  # stored features, in place of the event's: all of a batch or none
    time: int | None = None  # the event's own, under the spec's `time`


class Origin(NamedTuple):
    """Where a label came from. For a copy of a record, that is where the original was."""

    topic: str = ""
    partition: int = 0
    offset: int = 0
    timestamp: int = 0
    run: int = 0  # For a row of a file or a pipe: a random number for that reading of the file.
    backfill: bool = False  # It is a row of a named file, which never undoes a correction.
    handpicked: bool = False  # It was chosen for being hard, so it is no fair test of the model.
    action: int = LEARN  # or a step of an undo, or an erasure
    is_resent: bool = False  # It was a dead letter.


Origins = Mapping[str, NDArray[Any]]
"""An array for each field of `Origin`, as in `origins["offset"]`."""

_ORIGIN_TYPES = Origin.__annotations__ | {"topic": object}
PLAIN, NOWHERE = Details(), Origin()


class Labelled(Struct, frozen=True, gc=False):
    """One record's statement about an event. A label of None retracts the event."""

    event: Event
    label: str | None  # as the model counts it, so qualified by any scope
    details: Details = PLAIN
    origin: Origin = NOWHERE
    record: Record | None = None  # for a dead letter

    def key(self, spec: Spec) -> str | None:
        """Give what it shares with its exact repeats and corrections, if it can have any."""
        if not (self.event.id and spec.corrections):
            return None
        return self.event.id if spec.identity == "id" else repr((self.event.id, self.event.content))


class LabelBatch(Struct, frozen=True):
    """Labels in the order of their arrival, with a column for each field of `Labelled`."""

    events: Events
    labels: Sequence[str | None]
    details: Sequence[Details]
    origins: Origins
    records: Sequence[Record | None]

    def __post_init__(self) -> None:
        for column in self.origins.values():
            column.setflags(write=False)

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def of(cls, rows: Sequence[Labelled]) -> Self:
        origins = [row.origin for row in rows]
        have_none = origins.count(NOWHERE) == len(rows)
        return cls(
            Events.of([row.event for row in rows]),
            [row.label for row in rows],
            [row.details for row in rows],
            _nowhere(len(rows)) if have_none else _by_column(origins),
            [row.record for row in rows],
        )

    @classmethod
    def join(cls, batches: Sequence["LabelBatch"]) -> "LabelBatch":
        batches = list(filter(None, batches))
        if len(batches) < 2:
            return batches[0] if batches else cls.of([])
        by_field = zip(*(batch.events.columns for batch in batches), strict=True)
        ids, scopes = _joined(b.events.ids for b in batches), (b.events.scopes for b in batches)
        return cls(
            Events(ids, list(map(_joined, by_field)), _joined(scopes) or ()),
            _joined(batch.labels for batch in batches),
            _joined(batch.details for batch in batches),
            {name: np.concatenate([b.origins[name] for b in batches]) for name in Origin._fields},
            _joined(batch.records for batch in batches),
        )

    def row(self, index: int) -> Labelled:
        [event] = self.events.at([index]).rows()
        origin = Origin(*(self.origins[name].item(index) for name in Origin._fields))
        return Labelled(event, self.labels[index], self.details[index], origin, self.records[index])

    def rows(self) -> list[Labelled]:
        origins = map(Origin, *(self.origins[name].tolist() for name in Origin._fields))
        columns = self.events.rows(), self.labels, self.details, origins, self.records
        return list(map(Labelled, *columns))

    def select(self, indexes: Ints) -> "LabelBatch":
        wanted = indexes.tolist()

        def some(column: Sequence[Any]) -> list[Any]:
            return list(map(column.__getitem__, wanted))

        events = self.events.at(wanted)
        origins = {name: column[indexes] for name, column in self.origins.items()}
        return LabelBatch(
            events, some(self.labels), some(self.details), origins, some(self.records)
        )

    def with_origins(self, **columns: Any) -> Self:
        """Set some fields of `Origin`, each to one value for all or to one for each label."""
        origins = dict(self.origins)
        for name, values in columns.items():
            origins[name] = np.empty(len(self), _ORIGIN_TYPES[name])
            origins[name][:] = values
        return replace(self, origins=origins)


def _nowhere(count: int) -> Origins:
    origins = {name: np.zeros(count, kind) for name, kind in _ORIGIN_TYPES.items()}
    origins["topic"][:] = ""
    return origins


def _by_column(origins: Sequence[Origin]) -> Origins:
    columns = zip(_ORIGIN_TYPES.items(), zip(*origins, strict=True), strict=True)
    return {name: np.array(values, kind) for (name, kind), values in columns}


def _joined(parts: Iterable[Sequence[Any]]) -> list[Any]:
    return list(chain.from_iterable(parts))


class LabelReader:
    """Checks labelled events against one spec. Every refusal is a `BadEvent`.

    With `remembers`, the caller looks for a bare label's event among those that scorers remember.
    """

    def __init__(
        self,
        spec: Spec,
        classes: Collection[str],
        *,
        remembers: bool = False,
        as_taught: bool = False,
    ) -> None:
        self.events = EventReader(spec)
        self.names = names_for(spec, classes, as_taught=as_taught)
        self._by_id = spec.identity == "id"
        self._takes_bare = self._by_id or (remembers and bool(spec.remember))
        self._is_plain = not (self._by_id or spec.order or spec.authority or spec.time)
        sources = spec.authority.order if spec.authority else ()
        self._ranks = {source: rank for rank, source in enumerate(sources, 1)}

    def read(self, data: Mapping[str, Any], label: str | EllipsisType | None = ...) -> Labelled:
        """Read an event with the label that it holds, unless one is given."""
        try:
            event, bare = self.events.event(data), False
        except BadEvent as error:
            event, bare = self._bare(data, error), True
        if isinstance(label, EllipsisType):
            label = self.events.label(data)
        is_plain = self._is_plain and not bare
        details = PLAIN if is_plain else self._details(data, event.id, label, bare)
        return self.labelled(event, label, details)

    def labelled(self, event: Event, label: str | None, details: Details = PLAIN) -> Labelled:
        """Lead a label to its class, which it may so start."""
        if event.scope and label:
            label = qualified(event.scope, label)
        return Labelled(event, self.names.admit(label), details)

    def read_many(
        self, data: Sequence[dict[str, Any]], labels: Sequence[str | None] | None = None
    ) -> LabelBatch:
        """Read many at a fraction of the cost. If this raises, `read` may still take some."""
        events = self.events.events(data)
        labels = self.events.labels(data) if labels is None else labels
        details = [PLAIN] * len(data)
        if not self._is_plain:
            details = list(map(self._details, data, events.ids, labels))
        if events.scopes:
            labels = all_qualified(events.scopes, labels)
        labels = self.names.admit_all(labels)
        return LabelBatch(events, labels, details, _nowhere(len(data)), [None] * len(data))

    def read_test(self, data: Mapping[str, Any]) -> Labelled:
        """Read an event that is only to be tested, and whose label so starts no class."""
        event, label = self.events.event(data), self.events.label(data)
        return Labelled(event, label and self.names.class_of(qualified(event.scope, label)))

    def time(self, data: Mapping[str, Any], *, is_needed: bool = True) -> int | None:
        """Give the event's own time, if the spec names one."""
        if not (name := self.events.spec.time):
            return None
        value = self.events.find(data, name)
        return times.event_time(value, name) if is_needed or not times.is_missing(value) else None

    def _bare(self, data: Mapping[str, Any], error: BadEvent) -> Event:
        if error.reason != Reason.NO_FIELDS or not (id := self.events.id(data)):
            raise error
        if not self._takes_bare:
            needs = '`remember` or `identity = "id"` in the spec'
            raise BadEvent(error.reason, f"{error}; a label that carries only an id needs {needs}")
        return self.events.blank(id)

    def _details(
        self, data: Mapping[str, Any], id: str | None, label: str | None, bare: bool = False
    ) -> Details:
        spec, retracts, version, rank = self.events.spec, label is None, None, 0
        if spec.order and id:
            value = self.events.find(data, spec.order)
            if not (retracts and times.is_missing(value)):
                version = times.version(value, spec.order)
        if spec.authority:
            try:
                rank = self._ranks.get(as_label(self.events.find(data, spec.authority.path)), 0)
            except BadEvent:  # With no source, a bare deletion outranks every source.
                rank = len(self._ranks) if retracts and bare else 0
        time = self.time(data, is_needed=not bare) if spec.time and not retracts else None
        if self._by_id:
            unchanged, may_return = serde.unchanged(data), serde.may_return(data)
            return Details(version, rank, bare, unchanged, may_return, time=time)
        return Details(version, rank, bare, time=time)
