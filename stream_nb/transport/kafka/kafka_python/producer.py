"""`adapter.Producer` on kafka-python."""

from contextlib import suppress
from time import monotonic
from typing import Any

from kafka import errors

from stream_nb.transport.kafka.kafka_python.network import explain
from stream_nb.transport.kafka.settings import Settings
from stream_nb.transport.protocol import Headers


class Producer:
    def __init__(self, client: Any, settings: Settings) -> None:
        self._client = client
        self._settings = settings
        self._deliveries: list[tuple[str, Any]] = []

    def send(self, topic: str, key: bytes | None, value: bytes | None, headers: Headers) -> None:
        # The client refuses a null header, and a null value with a null key. They go as empty.
        if value is None and key is None:
            value = b""
        filled = [(name, content or b"") for name, content in headers] if headers else None
        try:
            self._deliveries.append((topic, self._client.send(topic, value, key, filled)))
        except (errors.KafkaError, ValueError) as error:
            raise self._explain(error, topic) from None

    def flush(self, timeout: float) -> None:
        """Check each delivery, because the client's `flush` returns normally after failures."""
        deadline = monotonic() + timeout
        with suppress(errors.KafkaError):
            self._client.flush(min(timeout, 0.1))  # Its time limit is for each batch, not for all.
        deliveries, self._deliveries = self._deliveries, []
        for topic, delivery in deliveries:
            if not delivery.succeeded():
                try:
                    delivery.get(max(0.0, deadline - monotonic()))
                except errors.KafkaError as error:
                    raise self._explain(error, topic) from None

    def close(self) -> None:
        # The client's `close` gives up, and leaves its thread running, if a record is unsent.
        self._client._sender.force_close()
        self._client._sender.join()
        self._client.close(0)

    def _explain(self, error: Exception, topic: str) -> Exception:
        return explain(error, f"write to {topic}", self._settings)
