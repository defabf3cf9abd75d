"""Records that a worker refused, kept with the reason in a dead-letter topic."""

from collections import deque
from typing import Protocol

from stream_nb import limits
from stream_nb.errors import BadEvent, StreamNBError, Unavailable
from stream_nb.transport.protocol import Headers, Record, Sink
from stream_nb.workers import headers
from stream_nb.workers.headers import FIRST_PLACE, RESENT_FOR, RESENT_FROM, Recipient

TRUNCATED_BYTES = 10_000  # that a letter keeps of a record which is too large to forward
TRUNCATED, SHARDS = "truncated", "shards"
PROVISIONAL = "provisional"  # Version 0.2.0 marked so a letter whose record it would read again.
OWN_HEADERS = frozenset(
    ["reason", "detail", "role", "model", "lineage", "topic", "partition", "offset", "timestamp"]
) | {FIRST_PLACE, PROVISIONAL, TRUNCATED, SHARDS}
ESCAPE = "original-"  # goes before a record's header that has one of those names


class Refusals(Protocol):
    """Where refused records go."""

    def send(self, record: Record, error: BadEvent, by: Recipient) -> None:
        """Keep a refused record."""

    def flush(self) -> None:
        """Return once every record sent is safe."""


class DeadLetters:
    """Writes to `topic` or, if there is none, beside each record's own topic."""

    def __init__(self, sink: Sink, *, topic: str | None = None) -> None:
        self._sink, self._topic = sink, topic
        # The records that the broker has refused whole. In a transaction a refusal aborts the
        # batch, which is then read again, so the next try must not send them whole again.
        self._refused: deque[tuple[str, int, int]] = deque(maxlen=1000)

    def send(self, record: Record, error: BadEvent, by: Recipient) -> None:
        """Forward a record whole or, if the broker will not take that much, only its start."""
        size = len(record.value or b"") + headers.size_of(record.headers)
        place = record.topic, record.partition, record.offset
        is_over_a_limit = len(record.key or b"") > limits.KEY_BYTES or size > limits.EVENT_BYTES
        if is_over_a_limit or place in self._refused:
            self._send(record, error, by, is_cut=True)
        elif size <= TRUNCATED_BYTES:
            self._send(record, error, by)
        else:
            self._sink.flush()  # It is sent alone, so that a refusal can only be about it.
            try:
                self._send(record, error, by)
                self._sink.flush()
            except Unavailable:
                raise
            except StreamNBError:  # If size was not the cause, the short letter is refused too.
                self._refused.append(place)
                self._send(record, error, by, is_cut=True)

    def flush(self) -> None:
        self._sink.flush()

    def _send(self, record: Record, error: BadEvent, by: Recipient, is_cut: bool = False) -> None:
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
        }
        if is_cut:
            about[TRUNCATED] = "true"
            key, value = key and key[:TRUNCATED_BYTES], value and value[:TRUNCATED_BYTES]
            if headers.size_of(kept) > TRUNCATED_BYTES:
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
