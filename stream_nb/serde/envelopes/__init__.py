"""Envelopes. Each is a function from a message to its contents, or to None if it has none."""

from collections.abc import Callable
from enum import StrEnum

from stream_nb.serde.envelopes import cloudevents, connect, debezium
from stream_nb.serde.message import Contents, Message

Unwrap = Callable[[Message], Contents | None]

ENVELOPES: dict[str, Unwrap] = {
    "debezium": debezium.unwrap,
    "connect": connect.unwrap,
    "cloudevents": cloudevents.unwrap,
}

Envelope = StrEnum("Envelope", list(ENVELOPES))  # type: ignore[misc]
