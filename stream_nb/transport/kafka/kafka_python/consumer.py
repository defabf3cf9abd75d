"""`adapter.Consumer` on kafka-python."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from threading import Event
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors

from stream_nb.transport.kafka.adapter import REQUEST_SECONDS, OutOfRange, Partition
from stream_nb.transport.kafka.kafka_python.network import explain, explained
from stream_nb.transport.kafka.settings import Settings
from stream_nb.transport.protocol import Record


class Consumer(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, client: Any, group: str | None, settings: Settings) -> None:
        self.assignment: list[Partition] | None = None
        self._client = client
        self._group = group
        self._settings = settings
        self._action = "read"
        self._join = _Join(client._coordinator)
        # The client takes this as an option, but never passes it on.
        client._cluster.config["allow_auto_create_topics"] = False

    def subscribe(self, topics: Sequence[str]) -> None:
        self._action = f"read {', '.join(topics)} in group {self._group}"
        self._client.subscribe(list(topics), listener=self)

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._client.pause(*assigned)
        for partition in assigned:
            self._client.seek(partition, 0)  # With no position, even a paused partition raises.
        self.assignment = sorted(Partition(*partition) for partition in assigned)

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self.assignment = None

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        wanted = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        if self._group is None:
            self._client.assign(list(wanted))
        with self._client._subscription._lock:  # The I/O thread may be ending a rebalance.
            held = self._client.assignment()
            self._client.pause(*held)
            for partition in held & wanted.keys():
                self._client.seek(partition, wanted[partition])
                self._client.resume(partition)

    def fetch(self, max_records: int, timeout: float) -> tuple[list[Record], dict[Partition, int]]:
        try:
            if not self._join.wait(timeout):
                return [], {}
            fetched = self._client.poll(timeout * 1000, max_records)
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError):
            raise OutOfRange from None
        except errors.KafkaError as error:
            raise explain(error, self._action, self._settings) from None
        records = [
            Record(topic, number, r.offset, r.timestamp, r.key, r.value, r.headers or ())
            for (topic, number), found in fetched.items()
            for r in found
        ]
        # `position()` would do, but it goes through every partition on each call.
        positions = self._client._subscription.all_consumed_offsets()
        return records, {Partition(*p): position.offset for p, position in positions.items()}

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        with explained(self._action, self._settings):
            found = self._client._coordinator.fetch_committed_offsets(
                [TopicPartition(*partition) for partition in partitions], REQUEST_SECONDS * 1000
            )
        return {Partition(*partition): answer.offset for partition, answer in found.items()}

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        with explained(self._action, self._settings):
            self._client.commit_async(
                {TopicPartition(*p): OffsetAndMetadata(at, "", -1) for p, at in offsets.items()}
            )

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._client.close(autocommit=False, timeout_ms=2000)


class _Join:
    """Runs each group join to its end on the client's I/O thread.

    kafka-python attends to a join only during `poll`. It discards one that finishes between two
    polls and starts another, so a caller that works between polls may never get its partitions.
    """

    def __init__(self, coordinator: Any) -> None:
        self._coordinator = coordinator
        self._task: Any = None
        self._finished = Event()
        coordinator.ensure_active_group = self._start

    def wait(self, timeout: float) -> bool:
        """Tell whether the client is free to poll. Raise what made a join fail."""
        if self._task is None:
            return True
        if not self._finished.wait(timeout):
            return False
        task, self._task = self._task, None
        if task.failed():
            raise task.exception
        return True

    def _start(self, timeout_ms: float) -> bool:
        if self._task is None:
            coordinator = self._coordinator
            coordinator.request_rejoin()  # Else a join for new partitions is dropped half-way.
            self._finished.clear()
            self._task = coordinator._manager.call_soon(coordinator.ensure_active_group_async)
            self._task.add_both(lambda _: self._finished.set())
        return self.wait(timeout_ms / 1000)
