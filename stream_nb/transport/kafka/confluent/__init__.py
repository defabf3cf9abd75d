"""The adapter for confluent-kafka, which wraps librdkafka."""

import logging
import time
from contextlib import suppress
from functools import partial
from typing import Any

from stream_nb.errors import StreamNBError
from stream_nb.net.oauth import AccessTokens
from stream_nb.transport.kafka.confluent.admin import ConfluentAdmin
from stream_nb.transport.kafka.confluent.clients import ConfluentConsumer, ConfluentProducer
from stream_nb.transport.kafka.settings import FIXED, MSK_IAM, Settings, msk_token

log = logging.getLogger("stream_nb.librdkafka")
log.addHandler(logging.NullHandler())

RETRY_SECONDS = 5.0  # before a token that could not be had is asked for again
_DEFAULTS = {
    "fetch.queue.backoff.ms": "10",  # librdkafka rests a whole second once its queue is full
    "sticky.partitioning.linger.ms": "0",  # spread even a short burst over all partitions
    "topic.metadata.propagation.max.ms": "5000",  # the wait for a missing topic
}


class Confluent:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._msk_tokens = AccessTokens(partial(msk_token, settings))
        self._described: list[str] = []

    def admin(self, servers: str) -> ConfluentAdmin:
        return ConfluentAdmin(self._options(servers), self._settings, self._described)

    def consumer(self, servers: str, group: str | None) -> ConfluentConsumer:
        return ConfluentConsumer(self._options(servers), group, self._settings)

    def producer(
        self, servers: str, transactional_id: str | None, batch_bytes: int
    ) -> ConfluentProducer:
        # As with kafka-python, the broker decides whether writing may create a topic.
        options = self._options(servers) | {"allow.auto.create.topics": "true"}
        options["batch.size"] = batch_bytes
        if transactional_id:
            options["transactional.id"] = transactional_id
            options["transaction.timeout.ms"] = self._settings.transaction_timeout_ms
        return ConfluentProducer(options, self._settings)

    def _options(self, servers: str) -> dict[str, Any]:
        options: dict[str, Any] = _DEFAULTS | self._settings.values | FIXED
        if self._settings.mechanism == MSK_IAM:
            self._msk_tokens.current()  # A fault is raised here, since the callback cannot.
            options |= {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": self._msk_token}
        return options | {"bootstrap.servers": servers, "logger": log}

    def _msk_token(self, _config: str | None) -> tuple[str, float]:
        """Always give a token: after an exception, older clients never ask again."""
        with suppress(StreamNBError):
            self._msk_tokens.current()
        text, expires = self._msk_tokens.last
        now = time.time()
        return text, expires if expires > now + 1 else now + RETRY_SECONDS
