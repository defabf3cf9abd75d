"""The Kafka headers that workers read, pass on or add, and what they say of a label's origin."""

import re
from collections.abc import Collection, Sequence
from itertools import compress, count
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from stream_nb import limits
from stream_nb.kernels import ledger
from stream_nb.learning.labels import LabelBatch, Labelled, Origin
from stream_nb.records import by_column
from stream_nb.serde.wire import VALUE_SCHEMA
from stream_nb.transport.protocol import Headers, Record

BACKFILL = "backfill"  # The record is a row of a named file. The value names the run that read it.
HANDPICKED = "handpicked"  # A person chose this event to label, as in the console.
FIRST_PLACE = "first-place"  # the original's timestamp, partition and offset
RESENT_FROM = "resent-from"  # the id of the dead letter
RESENT_FOR = "resent-for"  # one for each `Recipient`
UNDO = "undo"  # The record is a copy, which `stream-nb undo` sent as one of these steps:
CANCEL, RESET, RESTORE = b"cancel", b"reset", b"restore"
TRACES = (
    *("traceparent", "tracestate", "baggage", "b3", "x-b3-", "uber-trace-id", "sentry-trace"),
    *("x-datadog-", "x-amzn-trace-id", "x-request-id", "x-correlation-id"),
)
READ_BY_WORKERS = (
    FIRST_PLACE,
    RESENT_FROM,
    UNDO,
    BACKFILL,
    HANDPICKED,
    "content-type",
    "ce_",
    "__",
)

_PLACE = re.compile(rb"-?\d{1,18}:\d{1,6}:\d{1,18}")  # Larger numbers would overflow a learner's.

ACTIONS = {CANCEL: ledger.CANCEL, RESET: ledger.RESET, RESTORE: ledger.RESTORE}


class Recipient(NamedTuple):
    """Who refused a record, and so the only one to take it when it is re-sent.

    Everyone else has used the original, or has a dead letter of its own. That includes a model
    that was learned afresh under the same name, which has another `lineage`.

    A record with no readable scope is refused by the first shard on behalf of them all. By the
    time that it is re-sent it may have one, so it goes to every model that is one of `shards`.
    """

    role: str  # empty in a letter that does not say
    model: str
    lineage: str = ""
    shards: str = ""  # how many there are

    def __str__(self) -> str:
        if self.shards:
            return f"{self.role}/shards/{self.shards}"
        return f"{self.role}/{self.lineage}/{self.model}"

    def takes(self, record: Record) -> bool:
        if self.role == "scorer" and undo_step(record):  # It has scored the original.
            return False
        named = [value for name, value in record.headers if name == RESENT_FOR]
        if not named:
            return True
        names = self, self.alone(), self.alone()._replace(role="")
        return any(str(name).encode() in named for name in names)

    def alone(self) -> Self:
        return self._replace(shards="")


def first_place(record: Record) -> tuple[int, int, int]:
    """Give a record's timestamp, partition and offset: the original's, if it was re-sent."""
    for name, value in record.headers:
        if name == FIRST_PLACE and value and _PLACE.fullmatch(value):
            timestamp, partition, offset = map(int, value.split(b":"))
            return timestamp, partition, offset
    return record.timestamp, record.partition, record.offset


def undo_step(record: Record) -> bytes | None:
    steps = CANCEL, RESET, RESTORE
    return next((v for name, v in record.headers if name == UNDO and v in steps), None)


def traces(headers: Headers) -> Headers:
    """Give the headers that carry a trace, unless they are too large to be real."""
    kept = [header for header in headers if header[0].lower().startswith(TRACES)]
    return kept if size_of(kept) <= limits.KEY_BYTES else ()


def essential(headers: Headers, mapped: Collection[str]) -> Headers:
    """Keep the traces and what reading the record needs. Other headers may hold secrets."""
    traced = traces(headers)
    return [h for h in headers if h in traced or h[0] in mapped or h[0].startswith(READ_BY_WORKERS)]


def size_of(headers: Headers) -> int:
    return sum(len(name) + len(value or b"") for name, value in headers)


def for_new_value(headers: Headers, content_type: str) -> Headers:
    """Give a record's headers for another value, less those that describe the old one."""
    return [
        (name, value)
        for name, value in headers
        if name not in (FIRST_PLACE, RESENT_FROM, RESENT_FOR, VALUE_SCHEMA)
        and (name.lower() != "content-type" or (value or b"").startswith(content_type.encode()))
    ]


def backfill_headers(run: int) -> Headers:
    return [(BACKFILL, b"%d" % run)]


def with_origins(labels: LabelBatch, records: Sequence[Record]) -> LabelBatch:
    """Give labels the records that they were read from, and what those say of their origins."""
    batch = by_column(records)
    places = {"partition": batch.partitions, "offset": batch.offsets, "timestamp": batch.timestamps}
    labels = labels.with_origins(topic=batch.topics, **places)
    origins = labels.origins
    if any(batch.headers):
        origins = {name: column.copy() for name, column in origins.items()}
        for index in compress(count(), batch.headers):
            for name, value in _marks(records[index]).items():
                origins[name][index] = value
    return replace(labels, origins=origins, records=records)


def with_origin(labelled: Labelled, record: Record) -> Labelled:
    origin = Origin(record.topic, record.partition, record.offset, record.timestamp)
    if record.headers:
        origin = origin._replace(**_marks(record))
    return replace(labelled, origin=origin, record=record)


def _marks(record: Record) -> dict[str, Any]:
    """Give the fields of `Origin` that a record's headers set."""
    marks: dict[str, Any] = {}
    for name, value in record.headers:
        if name == BACKFILL:
            is_number = value and value.isdigit() and len(value) <= 16
            marks["backfill"], marks["run"] = True, int(value) if value and is_number else 1
        elif name == HANDPICKED:
            marks["handpicked"] = True
        elif name == FIRST_PLACE:
            marks["timestamp"], marks["partition"], marks["offset"] = first_place(record)
        elif name == RESENT_FROM:
            marks["is_resent"] = True
        elif name == UNDO:
            marks["action"] = ACTIONS.get(value or b"", ledger.LEARN)
    return marks
