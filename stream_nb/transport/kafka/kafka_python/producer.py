"""`adapter.Producer` on kafka-python."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from time import monotonic
from typing import Any

from kafka import errors

from stream_nb.errors import Aborted, StreamNBError
from stream_nb.transport.kafka.adapter import Partition
from stream_nb.transport.kafka.kafka_python.consumer import with_metadata
from stream_nb.transport.kafka.kafka_python.network import explain
from stream_nb.transport.kafka.kafka_python.patches import close_at_once
from stream_nb.transport.kafka.settings import Settings
from stream_nb.transport.protocol import Headers


class Producer:
    def __init__(self, client: Any, settings: Settings) -> None:
        self._client = client
        self._settings = settings
        self._transactional_id = client.config["transactional_id"]
        self._transactions = client._transaction_manager
        self._deliveries: list[tuple[str, Any]] = []

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[Headers] | None,
        partition: int | None = None,
    ) -> None:
        try:
            for key, value, own in zip(keys, values, headers or repeat(()), strict=False):
                # The client refuses a null header, and a null value with a null key.
                filled = [(name, content or b"") for name, content in own] if own else None
                sent = b"" if value is None and key is None else value
                delivery = self._client.send(topic, sent, key, filled, partition)
                self._deliveries.append((topic, delivery))
        except (errors.KafkaError, ValueError) as error:
            raise self._explain(error, f"write to {topic}") from None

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
                    raise self._explain(error, f"write to {topic}") from None

    def start_transactions(self, timeout: float) -> None:
        self._request(self._transactions.initialize_transactions, timeout)

    def begin(self) -> None:
        try:
            self._client.begin_transaction()
        except errors.KafkaError as error:
            raise self._explain(error, "begin a transaction") from None

    def commit(self, offsets: Mapping[Partition, int], membership: object, timeout: float) -> None:
        if offsets:
            send = self._transactions.send_offsets_to_transaction
            self._request(lambda: send(with_metadata(offsets), membership), timeout)
        self._request(self._transactions.begin_commit, timeout)

    def abort(self, timeout: float) -> None:
        self._deliveries = []
        self._request(self._transactions.begin_abort, timeout)

    def close(self) -> None:
        close_at_once(self._client)

    def _request(self, start: Callable[[], Any], timeout: float) -> None:
        """Do as the client's transactional methods do, except that they wait without limit."""
        try:
            outcome = start()
            self._client._sender.wakeup()
            if not outcome.wait(timeout * 1000):
                raise self._settings.unavailable("its transaction coordinator did not answer")
        except errors.KafkaError as error:
            action = f"write in transactions as {self._transactional_id}"
            raise self._explain(error, action) from None

    def _explain(self, error: Exception, action: str) -> StreamNBError:
        """Once a transaction has failed, the client's errors say only that, and not why."""
        cause = (self._transactional_id and self._transactions.last_error) or error
        is_lost = isinstance(cause, _LOST) or type(cause) is errors.KafkaError
        if self._transactional_id and is_lost:
            return Aborted(f"the transaction was aborted: {cause}")
        return explain(cause, action, self._settings)


_LOST = (
    errors.CommitFailedError,
    errors.IllegalStateError,
    errors.InvalidProducerIdMappingError,
    errors.InvalidTxnStateError,
    errors.ProducerFencedError,
    errors.TransactionAbortableError,
)
