"""Records that a worker refused, kept with the reason in a dead-letter topic."""

from typing import Protocol

from stream_nb import limits
from stream_nb.errors import BadEvent, StreamNBError, Unavailable
from stream_nb.transport.protocol import Headers, Record, Sink
from stream_nb.workers import headers
from stream_nb.workers.headers import FIRST_PLACE, RESENT_FOR, RESENT_FROM, Recipient

KEPT_OF_A_GIANT = 10_000  # bytes
PROVISIONAL, TRUNCATED = "provisional", "truncated"
OWN_HEADERS = frozenset(
    ["reason", "detail", "role", "model", "lineage", "topic", "partition", "offset", "timestamp"]
) | {FIRST_PLACE, PROVISIONAL, TRUNCATED}
ESCAPE = "original-"  # goes before a record's header that has one of those names


class Refusals(Protocol):
    """Where refused records go."""

    def send(
        self, record: Record, error: BadEvent, by: Recipient, *, provisional: bool = False
    ) -> None:
        """While a refusal is provisional, no position has passed the record."""

    def flush(self) -> None:
        """Return once every record sent is safe."""


class DeadLetters:
    """Writes to `topic` or, if there is none, beside each record's own topic."""

    def __init__(self, sink: Sink, *, topic: str | None = None) -> None:
        self._sink, self._topic = sink, topic

    def send(
        self, record: Record, error: BadEvent, by: Recipient, *, provisional: bool = False
    ) -> None:
        """Forward a record whole or, if the broker will not take that much, only its start."""
        marks = [PROVISIONAL] * provisional
        size = len(record.value or b"") + headers.size_of(record.headers)
        if len(record.key or b"") > limits.KEY_BYTES or size > limits.EVENT_BYTES:
            self._send(record, error, by, *marks, TRUNCATED)
        elif size <= KEPT_OF_A_GIANT:
            self._send(record, error, by, *marks)
        else:
            self._sink.flush()  # It travels alone, so that a refusal loses no other record.
            try:
                self._send(record, error, by, *marks)
                self._sink.flush()
            except Unavailable:
                raise
            except StreamNBError:  # A refusal for any other cause will come again.
                self._send(record, error, by, *marks, TRUNCATED)

    def flush(self) -> None:
        self._sink.flush()

    def _send(self, record: Record, error: BadEvent, by: Recipient, *marks: str) -> None:
        key, value, kept = record.key, record.value, _escaped(record.headers)
        about = {
            "reason": error.reason,
            "detail": error,
            **{name: text for name, text in by._asdict().items() if text},
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "timestamp": record.timestamp,
            FIRST_PLACE: ":".join(map(str, headers.first_place(record))),
            **dict.fromkeys(marks, "true"),
        }
        if TRUNCATED in marks:
            key, value = key and key[:KEPT_OF_A_GIANT], value and value[:KEPT_OF_A_GIANT]
            if headers.size_of(kept) > KEPT_OF_A_GIANT:
                kept = headers.traces(kept)
        own = [(name, str(text).encode()) for name, text in about.items()]
        self._sink.send(self._topic or topic_for(record.topic), key, value, [*own, *kept])


def topic_for(topic: str) -> str:
    return f"{topic}.dead-letter"


def original_headers(letter: Record) -> Headers:
    """Give the headers that a dead letter's record had."""
    return [
        (name.removeprefix(ESCAPE), value)
        for name, value in letter.headers
        if name not in OWN_HEADERS
    ]


def _escaped(original: Headers) -> Headers:
    """Keep a record's headers apart from the letter's. What a re-sending added is left out."""
    return [
        (ESCAPE + name if name in OWN_HEADERS or name.startswith(ESCAPE) else name, value)
        for name, value in original
        if name not in (FIRST_PLACE, RESENT_FROM, RESENT_FOR)
    ]
