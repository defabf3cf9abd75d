"""`adapter.Consumer` on kafka-python."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors

from stream_nb.transport.kafka.adapter import (
    REQUEST_SECONDS,
    Assignment,
    OutOfRange,
    Partition,
    Truncated,
)
from stream_nb.transport.kafka.kafka_python.network import explain, explained
from stream_nb.transport.kafka.kafka_python.patches import BackgroundJoin, never_create_topics
from stream_nb.transport.kafka.settings import Settings
from stream_nb.transport.protocol import Offset, Record, leader_epoch


class Consumer(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, client: Any, group: str | None, settings: Settings) -> None:
        self.assignment: Assignment | None = None
        self._client = client
        self._group = group
        self._settings = settings
        self._action = "read"
        self._join = BackgroundJoin(client._coordinator)
        never_create_topics(client)

    def subscribe(self, topics: Sequence[str]) -> None:
        self._action = f"read {', '.join(topics)} in group {self._group}"
        self._client.subscribe(list(topics), listener=self)

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._client.pause(*assigned)
        for partition in assigned:
            self._client.seek(partition, 0)  # With no position, even a paused partition raises.
        held = sorted(Partition(*partition) for partition in assigned)
        self.assignment = Assignment(held, self._client.group_metadata())

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self.assignment = None

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        wanted = with_metadata(offsets)
        if self._group is None:
            self._client.assign(list(wanted))
        with self._client._subscription._lock:  # The I/O thread may be ending a rebalance.
            held = self._client.assignment()
            self._client.pause(*held)
            for partition in held & wanted.keys():
                # The client's own `seek` takes no leader epoch.
                self._client._subscription.seek(partition, wanted[partition])
                self._client.resume(partition)

    def fetch(self, max_records: int, timeout: float) -> tuple[list[Record], dict[Partition, int]]:
        try:
            if not self._join.wait(timeout):
                return [], {}
            fetched = self._client.poll(timeout * 1000, max_records)
        except errors.LogTruncationError as error:
            cuts = error.divergent_offsets.items()
            raise Truncated({Partition(*p): cut and cut.offset for p, cut in cuts}) from None
        except errors.OffsetOutOfRangeError:
            raise OutOfRange from None
        except errors.KafkaError as error:
            raise explain(error, self._action, self._settings) from None
        records = [
            Record(
                topic,
                number,
                r.offset,
                r.timestamp,
                r.key,
                r.value,
                r.headers or (),
                r.leader_epoch,
            )
            for (topic, number), found in fetched.items()
            for r in found
        ]
        # `position()` would do, but it goes through every partition on each call.
        return records, _plain(self._client._subscription.all_consumed_offsets())

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        with explained(self._action, self._settings):
            found = self._client._coordinator.fetch_committed_offsets(
                [TopicPartition(*partition) for partition in partitions], REQUEST_SECONDS * 1000
            )
        return _plain(found)

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        with explained(self._action, self._settings):
            self._client.commit_async(with_metadata(offsets))

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._client.close(autocommit=False, timeout_ms=2000)


def with_metadata(offsets: Mapping[Partition, int]) -> dict[Any, Any]:
    return {
        TopicPartition(*partition): OffsetAndMetadata(int(offset), "", leader_epoch(offset))
        for partition, offset in offsets.items()
    }


def _plain(found: Mapping[Any, Any]) -> dict[Partition, int]:
    return {Partition(*p): Offset(at.offset, at.leader_epoch) for p, at in found.items()}
