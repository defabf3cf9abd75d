"""The adapter for kafka-python.

It reaches into the client in a few places, each to mend a fault that is described there. That is
why the dependency is pinned to one minor version.
"""

import logging
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from stream_nb.transport.kafka.kafka_python.admin import Admin
from stream_nb.transport.kafka.kafka_python.consumer import Consumer
from stream_nb.transport.kafka.kafka_python.headers import tolerate_bad_names
from stream_nb.transport.kafka.kafka_python.markers import tolerate_empty_markers
from stream_nb.transport.kafka.kafka_python.naps import skip_needless_naps
from stream_nb.transport.kafka.kafka_python.network import connect
from stream_nb.transport.kafka.kafka_python.options import translate
from stream_nb.transport.kafka.kafka_python.producer import Producer
from stream_nb.transport.kafka.kafka_python.sockets import close_failed_sockets
from stream_nb.transport.kafka.settings import Settings

# At DEBUG these log passwords, login requests and the contents of records.
for _name in ("admin.client", "net.connection", "protocol.parser", "producer"):
    logging.getLogger(f"kafka.{_name}").setLevel(logging.INFO)

close_failed_sockets()
skip_needless_naps()
tolerate_bad_names()
tolerate_empty_markers()


class KafkaPython:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._options = translate(settings)

    def admin(self, servers: str) -> Admin:
        return Admin(self._connect(KafkaAdminClient, servers), self._settings)

    def consumer(self, servers: str, group: str | None) -> Consumer:
        client = self._connect(KafkaConsumer, servers, group_id=group)
        return Consumer(client, group, self._settings)

    def producer(self, servers: str) -> Producer:
        return Producer(self._connect(KafkaProducer, servers), self._settings)

    def _connect(self, kind: Any, servers: str, **options: object) -> Any:
        options |= self._options | {"bootstrap_servers": servers}
        return connect(kind, options, self._settings)
