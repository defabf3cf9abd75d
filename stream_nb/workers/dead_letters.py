"""Records that a worker refused, kept with the reason in `<topic>.dead-letter`."""

import re
from typing import Protocol

from stream_nb import limits
from stream_nb.errors import BadEvent, StreamNBError, Unavailable
from stream_nb.transport.protocol import Headers, Record, Sink

KEPT_OF_A_GIANT = 10_000  # bytes
FIRST_PLACE, PROVISIONAL, TRUNCATED = "first-place", "provisional", "truncated"
TRACE_HEADERS = (
    *("traceparent", "tracestate", "baggage", "b3", "x-b3-", "uber-trace-id", "sentry-trace"),
    *("x-datadog-", "x-amzn-trace-id", "x-request-id", "x-correlation-id"),
)


class Refusals(Protocol):
    """Where refused records go."""

    def send(self, record: Record, error: BadEvent, *, provisional: bool = False) -> None:
        """While a refusal is provisional, no position has passed the record."""

    def flush(self) -> None:
        """Return once every record sent is safe."""


class DeadLetters:
    def __init__(self, sink: Sink, model: str) -> None:
        self._sink, self._model = sink, model

    def send(self, record: Record, error: BadEvent, *, provisional: bool = False) -> None:
        """Forward a record whole or, if the broker will not take that much, only its start."""
        marks = [PROVISIONAL] * provisional
        key_bytes, value_bytes = len(record.key or b""), len(record.value or b"")
        if key_bytes > limits.KEY_BYTES or value_bytes > limits.EVENT_BYTES:
            self._send(record, error, *marks, TRUNCATED)
        elif value_bytes <= KEPT_OF_A_GIANT:
            self._send(record, error, *marks)
        else:
            self._sink.flush()  # It travels alone, so that a refusal loses no other record.
            try:
                self._send(record, error, *marks)
                self._sink.flush()
            except Unavailable:
                raise
            except StreamNBError:  # A refusal for any other cause will come again.
                self._send(record, error, *marks, TRUNCATED)

    def flush(self) -> None:
        self._sink.flush()

    def _send(self, record: Record, error: BadEvent, *marks: str) -> None:
        key, value = record.key, record.value
        about = {
            "reason": error.reason,
            "detail": error,
            "model": self._model,
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "timestamp": record.timestamp,
            FIRST_PLACE: ":".join(map(str, first_place(record))),
            **dict.fromkeys(marks, "true"),
        }
        if TRUNCATED in marks:
            key, value = key and key[:KEPT_OF_A_GIANT], value and value[:KEPT_OF_A_GIANT]
        headers = [(name, str(text).encode()) for name, text in about.items()]
        self._sink.send(topic_for(record.topic), key, value, [*headers, *traces(record.headers)])


def topic_for(topic: str) -> str:
    return f"{topic}.dead-letter"


def first_place(record: Record) -> tuple[int, int, int]:
    """Give a record's timestamp, partition and offset: the original's, if it was re-sent."""
    for name, value in record.headers:
        if name == FIRST_PLACE and value and re.fullmatch(rb"-?\d{1,18}(:\d{1,18}){2}", value):
            timestamp, partition, offset = map(int, value.split(b":"))
            return timestamp, partition, offset
    return record.timestamp, record.partition, record.offset


def traces(headers: Headers) -> Headers:
    """Give the headers that carry a trace, unless they are too large to be real."""
    kept = [(name, value) for name, value in headers if name.lower().startswith(TRACE_HEADERS)]
    return kept if sum(len(n) + len(v or b"") for n, v in kept) <= limits.KEY_BYTES else ()
