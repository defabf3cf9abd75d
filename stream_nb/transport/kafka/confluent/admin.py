"""The admin client, on confluent-kafka."""

import ctypes
import math
import struct
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import Future, wait
from importlib.metadata import version
from time import monotonic
from typing import Any

from confluent_kafka import (
    ConsumerGroupState,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from stream_nb.net.tls import is_tls_refusal
from stream_nb.transport.kafka.adapter import (
    REQUEST_SECONDS,
    GroupState,
    Partition,
    Topic,
    Watermark,
    topic_id,
)
from stream_nb.transport.kafka.confluent.faults import build, explain, explained
from stream_nb.transport.kafka.settings import Settings, oidc_token
from stream_nb.transport.protocol import Offset

LAST_KNOWN_TO_LEAK = 2, 16  # In a later release, the extra reference may have an owner.
_release = tuple(map(int, version("confluent-kafka").split(".")[:2]))


class ConfluentAdmin:
    """`described` has the last topic that this client, or one that it replaces, was asked about."""

    def __init__(self, options: dict[str, Any], settings: Settings, described: list[str]) -> None:
        self._settings, self._described = settings, described
        self._troubles: list[KafkaError] = []  # why connections failed, during this request
        self._has_answered = False
        self._client: Any = build(
            AdminClient, options | {"error_cb": self._troubles.append}, settings
        )

    def brokers(self) -> list[tuple[str, int]]:
        """Ask along with a topic, once one is known.

        A last broker that is shutting down lists no brokers, and an answer that has no topic either
        makes librdkafka abort the process.
        """
        if not self._described:
            request = self._client.describe_cluster(request_timeout=REQUEST_SECONDS)
            return [(node.host, node.port) for node in self._answer(request, "connect").nodes]
        [topic] = self._described
        self.describe([topic])  # This explains a connection that fails, and the next call does not.
        with explained("connect", self._settings):
            nodes = self._client.list_topics(topic, timeout=REQUEST_SECONDS).brokers.values()
        return [(node.host, node.port) for node in nodes]

    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        if not topics:
            return {}
        requests = self._client.describe_topics(
            TopicCollection(list(set(topics))), request_timeout=REQUEST_SECONDS
        )
        found = {}
        for name, request in requests.items():
            action = f"describe topic {name}"
            if topic := self._answer(request, action, KafkaError.UNKNOWN_TOPIC_OR_PART):
                found[name] = Topic(_take_id(topic), len(topic.partitions))
            self._described[:] = [name]
        return found

    def setting(self, topic: str, name: str) -> str:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        requests = self._client.describe_configs([resource], request_timeout=REQUEST_SECONDS)
        found = self._answer(requests[resource], f"describe the configs of topic {topic}")
        return str(found[name].value)

    def offsets(self, partitions: Collection[Partition], mark: Watermark) -> dict[Partition, int]:
        specs: Any = OffsetSpec
        spec = specs.earliest() if mark is Watermark.OLDEST else specs.latest()
        requests = self._client.list_offsets(
            {TopicPartition(*partition): spec for partition in partitions},
            isolation_level=(
                IsolationLevel.READ_COMMITTED
                if mark is Watermark.END
                else IsolationLevel.READ_UNCOMMITTED
            ),
            request_timeout=REQUEST_SECONDS,
        )
        found = {p: self._answer(request, "list offsets") for p, request in requests.items()}
        if any(answer.offset < 0 for answer in found.values()):  # librdkafka gives no error for it
            raise self._settings.unavailable("a partition's leader did not give its offsets")
        return {
            Partition(p.topic, p.partition): Offset(answer.offset, answer.leader_epoch)
            for p, answer in found.items()
        }

    def assigned(self, group: str) -> set[Partition]:
        description = self._describe_group(group)
        if description.state != ConsumerGroupState.STABLE:
            return set()
        return {
            Partition(p.topic, p.partition)
            for member in description.members
            for p in member.assignment.topic_partitions
        }

    def group_state(self, group: str) -> GroupState:
        state = self._describe_group(group).state
        idle = {
            ConsumerGroupState.DEAD: GroupState.UNKNOWN,
            ConsumerGroupState.EMPTY: GroupState.EMPTY,
        }
        return idle.get(state, GroupState.IN_USE)

    def create(self, topic: str, partitions: int | None) -> None:
        new = NewTopic(topic, -1 if partitions is None else partitions)
        requests = self._client.create_topics([new], request_timeout=REQUEST_SECONDS)
        self._answer(requests[topic], f"create topic {topic}", KafkaError.TOPIC_ALREADY_EXISTS)

    def close(self) -> None:
        self._client = None  # Older releases have no `close`, and all of them close when freed.

    def _describe_group(self, group: str) -> Any:
        requests = self._client.describe_consumer_groups([group], request_timeout=REQUEST_SECONDS)
        return self._answer(requests[group], f"describe group {group}")

    def _answer(self, request: Future[Any], action: str, harmless: int | None = None) -> Any:
        """Wait for the result, which is None after the harmless error."""
        self._check_connections()
        overdue = monotonic() + REQUEST_SECONDS + 0.5
        while wait([request], timeout=0.05).not_done:
            self._check_connections()
            if monotonic() > overdue:  # The thread that gives answers may be retrying for a token.
                self._try_for_a_token()
                overdue = math.inf
        causes = [t.str() for t in self._troubles if t.code() != KafkaError._ALL_BROKERS_DOWN]
        self._troubles.clear()
        try:
            answer, self._has_answered = request.result(), True
            return answer
        except KafkaException as exception:
            error = exception.args[0]
        if error.code() == harmless:
            return None
        if error.code() == KafkaError._TIMED_OUT:
            self._try_for_a_token()
            raise self._settings.unreachable(causes[-1] if causes else "it did not answer")
        raise explain(error, action, self._settings)

    def _check_connections(self) -> None:
        """Raise on a wrong password or certificate, which librdkafka would retry for ever.

        Only a client's first login counts. A later one can fail because a token ran out while the
        client lay idle, and a client that stays locked out is replaced.
        """
        self._client.poll(0)
        if self._has_answered:
            return
        for trouble in self._troubles:
            if (
                "Failed to acquire SASL OAUTHBEARER token" in trouble.str()
                and self._try_for_a_token()
            ):
                raise self._settings.unavailable(trouble.str())
            # A login that a lost connection cut short has the same code, but a "Local:" cause.
            if trouble.code() == KafkaError._AUTHENTICATION and "Local:" not in trouble.str():
                raise self._settings.refused("log in", trouble.str())
            if is_tls_refusal(trouble.str()):
                raise self._settings.refused("set up TLS", trouble.str())

    def _try_for_a_token(self) -> bool:
        """Raise what keeps a token away, which librdkafka does not tell. Say whether one came."""
        has_secret = "sasl.oauthbearer.client.secret" in self._settings.values
        is_needed = has_secret and self._settings.mechanism == "OAUTHBEARER"
        return is_needed and bool(oidc_token(self._settings))


def _take_id(description: Any) -> str:
    """Remove the id from a topic's description, and give it as text.

    `describe_topics` gives each id one reference too many. A busy worker asks several times a
    second, and would grow by some 50 MB a day.
    """
    uuid, unshared = vars(description).pop("topic_id"), object()
    halves = uuid.get_most_significant_bits(), uuid.get_least_significant_bits()
    if _release <= LAST_KNOWN_TO_LEAK and sys.getrefcount(uuid) == sys.getrefcount(unshared) + 1:
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(uuid))
    return topic_id(struct.pack(">qq", *halves))
