"""`adapter.Admin` on kafka-python."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from kafka import TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import OffsetSpec

from stream_nb.transport.kafka.adapter import GroupState, Partition, Topic, Watermark, topic_id
from stream_nb.transport.kafka.kafka_python.network import explained
from stream_nb.transport.kafka.settings import Settings
from stream_nb.transport.protocol import Offset


class Admin:
    def __init__(self, client: Any, settings: Settings) -> None:
        self._client = client
        self._settings = settings

    def brokers(self) -> list[tuple[str, int]]:
        with explained("connect", self._settings):
            found = self._client.describe_cluster()["brokers"]
        return [(broker["host"], broker["port"]) for broker in found]

    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        with explained("describe topics", self._settings):
            descriptions = self._client.describe_topics(list(topics))
        found = {}
        for topic in descriptions:
            error = errors.for_code(topic["error_code"])
            if error is errors.NoError:
                uuid = UUID(str(topic.get("topic_id") or UUID(int=0)))
                found[topic["name"]] = Topic(topic_id(uuid.bytes), len(topic["partitions"]))
            elif error is not errors.UnknownTopicOrPartitionError:
                with explained(f"describe topic {topic['name']}", self._settings):
                    raise error
        return found

    def setting(self, topic: str, name: str) -> str:
        resource = ConfigResource("topic", topic, [name])
        with explained(f"describe the configs of topic {topic}", self._settings):
            found = self._client.describe_configs([resource], config_filter="all")["topic"][topic]
            if name not in found:  # The client drops the broker's error.
                raise errors.TopicAuthorizationFailedError
        return str(found[name]["value"])

    def offsets(self, partitions: Collection[Partition], mark: Watermark) -> dict[Partition, int]:
        spec = OffsetSpec.EARLIEST if mark is Watermark.OLDEST else OffsetSpec.LATEST
        isolation = "read_committed" if mark is Watermark.END else "read_uncommitted"
        with explained("list offsets", self._settings):
            found = self._client.list_partition_offsets(
                {TopicPartition(*partition): spec for partition in partitions}, isolation
            )
        return {Partition(*p): Offset(at.offset, at.leader_epoch) for p, at in found.items()}

    def assigned(self, group: str) -> set[Partition]:
        with explained(f"describe group {group}", self._settings):
            description = self._client.describe_groups([group])[group]
        if description["group_state"] != "Stable":
            return set()
        return {
            Partition(topic["topic"], number)
            for member in description["members"]
            if member["member_assignment"]
            for topic in member["member_assignment"]["assigned_partitions"]
            for number in topic["partitions"]
        }

    def group_state(self, group: str) -> GroupState:
        with explained(f"describe group {group}", self._settings):
            state = self._client.describe_groups([group])[group]["group_state"]
        idle = {"Dead": GroupState.UNKNOWN, "Empty": GroupState.EMPTY}
        return idle.get(state, GroupState.IN_USE)

    def create(self, topic: str, partitions: int | None) -> None:
        request = {topic: {"num_partitions": -1 if partitions is None else partitions}}
        with explained(f"create topic {topic}", self._settings):
            (answer,) = self._client.create_topics(request, raise_errors=False)["topics"]
            error = errors.for_code(answer["error_code"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(answer["error_message"])

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._client.close()
