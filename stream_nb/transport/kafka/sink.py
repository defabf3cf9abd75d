"""An idempotent producer, as a `Sink`."""

from contextlib import suppress

from stream_nb.errors import StreamNBError
from stream_nb.transport.kafka.adapter import Producer
from stream_nb.transport.kafka.cluster import Cluster
from stream_nb.transport.kafka.deadline import CLOSE_SECONDS, close_promptly
from stream_nb.transport.protocol import Headers

IN_FLIGHT_BYTES = 16 * 2**20
RECORD_BYTES = 400  # about what a client spends on each record, beyond its contents
GRACE_SECONDS = 2.0  # lets the client report why a delivery timed out


class KafkaSink:
    """When `send` or `flush` raises, any record since the last good `flush` may have been lost.

    The producer is then replaced, since a failure can leave an idempotent one unusable.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._timeout = cluster.settings.number("delivery.timeout.ms") / 1000 + GRACE_SECONDS
        self._in_flight = 0
        self._producer: Producer | None = cluster.producer()

    def send(self, topic: str, key: bytes | None, value: bytes | None, headers: Headers) -> None:
        if self._producer is None:
            self._producer = self._cluster.producer()
        try:
            self._producer.send(topic, key, value, headers)
        except StreamNBError:
            self._discard()
            raise
        self._in_flight += RECORD_BYTES + len(key or b"") + len(value or b"")
        for _, content in headers:
            self._in_flight += len(content or b"")
        if self._in_flight > IN_FLIGHT_BYTES:
            self.flush()

    def flush(self) -> None:
        self._flush(self._timeout)

    def close(self) -> None:
        """Give unsent records a moment to leave. Only `flush` tells whether they arrived."""
        with suppress(StreamNBError):
            self._flush(CLOSE_SECONDS)
        self._discard()

    def _flush(self, timeout: float) -> None:
        if self._producer is None or not self._in_flight:
            return
        try:
            self._producer.flush(timeout)
        except StreamNBError:
            self._discard()
            raise
        self._in_flight = 0

    def _discard(self) -> None:
        producer, self._producer, self._in_flight = self._producer, None, 0
        if producer is not None:
            close_promptly(producer.close)
