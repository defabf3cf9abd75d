"""The adapter for confluent-kafka, which wraps librdkafka."""

import logging
from typing import Any

from stream_nb.transport.kafka.confluent.admin import Admin
from stream_nb.transport.kafka.confluent.consumer import Consumer
from stream_nb.transport.kafka.confluent.producer import Producer
from stream_nb.transport.kafka.settings import FIXED, Settings

log = logging.getLogger("stream_nb.librdkafka")
log.addHandler(logging.NullHandler())

_DEFAULTS = {
    "fetch.queue.backoff.ms": "10",  # librdkafka rests a whole second once its queue is full
    "sticky.partitioning.linger.ms": "0",  # spread even a short burst over all partitions
    "topic.metadata.propagation.max.ms": "5000",  # the wait for a missing topic
}


class Confluent:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def admin(self, servers: str) -> Admin:
        return Admin(self._options(servers), self._settings)

    def consumer(self, servers: str, group: str | None) -> Consumer:
        return Consumer(self._options(servers), group, self._settings)

    def producer(self, servers: str) -> Producer:
        # As with kafka-python, the broker decides whether writing may create a topic.
        options = self._options(servers) | {"allow.auto.create.topics": "true"}
        return Producer(options, self._settings)

    def _options(self, servers: str) -> dict[str, Any]:
        chosen = _DEFAULTS | self._settings.values | FIXED
        return {**chosen, "bootstrap.servers": servers, "logger": log}
