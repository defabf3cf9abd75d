"""The consumer and the producer, on confluent-kafka."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import repeat
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.records import Records
from stream_nb.transport.kafka.adapter import (
    REQUEST_SECONDS,
    Assignment,
    OutOfRange,
    Partition,
    Truncated,
    within,
)
from stream_nb.transport.kafka.confluent.faults import build, explain, explained
from stream_nb.transport.kafka.settings import Settings
from stream_nb.transport.protocol import Headers, Offset, Record, leader_epoch

_MOST_MESSAGES = 1_000_000  # that `consume` accepts
_UNUSED_GROUP = "stream-nb-reader"  # The client needs a name, even for a group it never joins.

_CUT = re.compile(r"broker end offset is (\d+)")  # Only the error's text gives this.


class Fetched(Records):
    """The client's messages. A `Record` is made only for whoever asks for one."""

    def __init__(self, messages: list[Any], headers: list[Headers | None]) -> None:
        self._messages, self.headers = messages, headers

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[Record]:
        return map(_record, self._messages, self.headers)

    def _column(self, field: str) -> list[Any]:
        column = map(getattr(Message, field), self._messages)
        return [time for _kind, time in column] if field == "timestamp" else list(column)

    def _row(self, index: int) -> Record:
        return _record(self._messages[index], self.headers[index])

    def _part(self, indexes: slice) -> Records:
        return Fetched(self._messages[indexes], self.headers[indexes])


def _record(m: Any, headers: Headers | None) -> Record:
    return Record(
        m.topic(), m.partition(), m.offset(), m.timestamp()[1], m.key(), m.value(), headers or (),
        m.leader_epoch(),
    )  # fmt: skip


class ConfluentConsumer:
    def __init__(self, options: dict[str, Any], group: str | None, settings: Settings) -> None:
        self.assignment: Assignment | None = None
        self._group = group
        self._settings = settings
        self._action = "read"
        self._is_closing = False
        self._unchecked: dict[tuple[str, int], TopicPartition] = {}
        self._client = build(
            confluent_kafka.Consumer, options | {"group.id": group or _UNUSED_GROUP}, settings
        )

    def subscribe(self, topics: Sequence[str]) -> None:
        self._action = f"read {', '.join(topics)} in group {self._group}"
        with explained(self._action, self._settings):
            self._client.subscribe(list(topics), on_assign=self._assign, on_revoke=self._revoke)

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        # During a rebalance, any call of `assign` would be taken as the answer to it.
        if self._group is None or self.assignment is not None:
            with explained(self._action, self._settings):
                self._client.assign(_listed(offsets))
            self._unchecked = {
                (p.topic, p.partition): p for p in _listed(offsets) if p.leader_epoch is not None
            }

    def fetch(
        self, max_records: int, timeout: float
    ) -> tuple[Sequence[Record], dict[Partition, int]]:
        self._check_epochs()
        with explained(self._action, self._settings):
            # `consume` would wait for a full batch, so `poll` does the waiting.
            if (first := self._client.poll(timeout)) is None:
                return [], {}
            messages: list[Any] = [first]
            if max_records > 1:
                messages += self._client.consume(min(max_records - 1, _MOST_MESSAGES), 0)
        if self._unchecked:
            messages = [m for m in messages if not self._is_early(m)]
        reached = {}
        if any(map(Message.error, messages)):
            reached = self._ends([m for m in messages if m.error()])
            messages = [m for m in messages if not m.error()]
        return Fetched(messages, _headers(messages)), reached

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        if not partitions:
            return {}
        with explained(self._action, self._settings):
            asked = [TopicPartition(*partition) for partition in partitions]
            found = self._client.committed(asked, REQUEST_SECONDS)
        for answer in found:
            if answer.error is not None:
                raise explain(answer.error, self._action, self._settings)
        return _mapped(found)

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        with explained(self._action, self._settings):
            self._client.commit(offsets=_listed(offsets), asynchronous=True)

    def close(self) -> None:
        self._is_closing = True
        with explained(self._action, self._settings):
            self._client.close()

    def _assign(self, client: confluent_kafka.Consumer, partitions: list[TopicPartition]) -> None:
        if self._is_closing:  # Its group may be gone, and an error here becomes a `SystemError`.
            return
        client.assign([])
        held = sorted(Partition(p.topic, p.partition) for p in partitions)
        self.assignment = Assignment(held, client.consumer_group_metadata())

    def _revoke(self, client: confluent_kafka.Consumer, partitions: list[TopicPartition]) -> None:
        self.assignment, self._unchecked = None, {}

    def _check_epochs(self) -> None:
        """Have the leaders check the offsets assigned, which takes a `seek` to each.

        That fails until the client has begun on a partition, and after it has met a fault there.
        """
        for partition, position in list(self._unchecked.items()):
            with suppress(KafkaException):
                self._client.seek(position)
                del self._unchecked[partition]

    def _is_early(self, message: Any) -> bool:
        """Tell whether a record or an end comes from an unchecked offset. It will come again."""
        error = message.error()
        is_fault = error and error.code() != KafkaError._PARTITION_EOF
        return not is_fault and (message.topic(), message.partition()) in self._unchecked

    def _ends(self, events: list[Any]) -> dict[Partition, int]:
        """Give the ends of partitions among these events, and raise the faults."""
        ends = {}
        for event in events:
            if event.error().code() == KafkaError._PARTITION_EOF:
                ends[Partition(event.topic(), event.partition())] = event.offset()
            else:
                self._raise_unless_passing(event)
        # An end has no leader epoch. The position has one, also after a transaction's marker.
        positions = _mapped(self._client.position([TopicPartition(*p) for p in ends]))
        return {p: positions[p] if positions.get(p) == end else end for p, end in ends.items()}

    def _raise_unless_passing(self, event: Any) -> None:
        """librdkafka reports passing faults too, but mends them itself."""
        error = event.error()
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            if "truncation" in error.str():
                cut = _CUT.search(error.str())
                partition = Partition(event.topic(), event.partition())
                raise Truncated({partition: int(cut[1]) if cut else None})
            raise OutOfRange
        if self._group is None and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return
        fault = explain(error, self._action, self._settings)
        if not isinstance(fault, Unavailable):
            raise fault


def _listed(offsets: Mapping[Partition, int]) -> list[TopicPartition]:
    return [
        TopicPartition(*partition, offset, leader_epoch=leader_epoch(offset))
        for partition, offset in offsets.items()
    ]


def _mapped(found: list[TopicPartition]) -> dict[Partition, int]:
    return {
        Partition(p.topic, p.partition): Offset(p.offset, p.leader_epoch)
        for p in found
        if p.offset >= 0
    }


def _headers(messages: list[Any]) -> list[Headers | None]:
    """Give each message's headers, or None if a name among them is not UTF-8.

    For such a name `headers()` sets an exception but returns normally. Python's fast path for
    method calls misses that, and fails somewhere later. Through `map`, it raises at once.
    """
    found: list[Any] = []
    unread = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(unread)
        except (SystemError, UnicodeDecodeError):
            found.append(None)
    return found


class ConfluentProducer:
    def __init__(self, options: dict[str, Any], settings: Settings) -> None:
        self._settings = settings
        self._failure: StreamNBError | None = None
        self._action = f"write in transactions as {options.get('transactional.id')}"
        reports = {"on_delivery": self._note_failure, "delivery.report.only.error": True}
        self._client: Any = build(confluent_kafka.Producer, options | reports, settings)

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[Headers] | None,
        partition: int | None = None,
    ) -> None:
        queued: list[None] = []  # It counts the records taken, for when the client's queue fills.
        produce: Callable[..., None]
        produce = self._produce_with_headers if headers else self._client.produce
        if partition is not None:
            produce = partial(produce, partition=partition)
        columns = [values, keys, headers] if headers else [values, keys]
        with self._explained(f"write to {topic}"):
            while len(queued) < len(values):
                try:
                    queued.extend(map(produce, repeat(topic), *(c[len(queued) :] for c in columns)))
                except BufferError:
                    self.flush(self._settings.number("delivery.timeout.ms") / 1000)
            self._client.poll(0)  # This frees delivered records while they are still in the cache.

    def flush(self, timeout: float) -> None:
        with self._explained("write"):
            unsent = self._client.flush(timeout)
        if self._failure:
            raise self._failure
        if unsent:
            raise self._settings.unavailable("it did not acknowledge records in time")

    def start_transactions(self, timeout: float) -> None:
        self._request(self._client.init_transactions, timeout=timeout)

    def begin(self) -> None:
        with self._explained(self._action):
            self._client.begin_transaction()

    def commit(self, offsets: Mapping[Partition, int], membership: object, timeout: float) -> None:
        send = self._client.send_offsets_to_transaction
        self._request(send, _listed(offsets), membership, timeout=timeout)
        self._request(self._client.commit_transaction, timeout=timeout)

    def abort(self, timeout: float) -> None:
        self._request(self._client.abort_transaction, timeout=timeout)
        self._failure = None

    def close(self) -> None:
        self._client.purge()
        self._client = None  # Older releases have no `close`, and all of them close when freed.

    def _request(self, call: Callable[..., None], *arguments: object, timeout: float) -> None:
        """On a silent broker, the client can wait for a minute whatever it is told."""
        try:
            with self._explained(self._action):
                self._client.poll(0)  # This runs the callback that gives a login token.
                within(timeout, lambda: call(*arguments, timeout))
        except TimeoutError:
            raise self._settings.unavailable("its transaction coordinator did not answer") from None

    def _produce_with_headers(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None,
        headers: Headers,
        partition: int = -1,
    ) -> None:
        self._client.produce(topic, value, key, partition, headers=list(headers))

    def _note_failure(self, error: KafkaError | None, message: Any) -> None:
        if error is not None and self._failure is None:
            self._failure = self._explain(error, f"write to {message.topic()}")

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (KafkaException, SystemError) as raised:
            # The client runs delivery reports with a fatal error pending, which Python then wraps.
            cause: BaseException | None = raised
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if cause is None:  # It can also lose the error, and then any record may be lost too.
                lost = self._settings.unavailable("the client failed, and gave no reason")
                raise self._failure or lost from None
            if not isinstance(cause, KafkaException):
                raise
            error = cause.args[0]
            if error.code() == KafkaError._STATE:  # A failed delivery ended the transaction.
                with suppress(KafkaException, SystemError):
                    self._client.poll(0)
            raise self._failure or self._explain(error, action) from None

    def _explain(self, error: KafkaError, action: str) -> StreamNBError:
        if error.code() == KafkaError._FATAL:  # to this producer, but not to its replacement
            return self._settings.unavailable(error.str())
        if error.code() == KafkaError.POLICY_VIOLATION:
            return self._settings.throttled()
        return explain(error, action, self._settings)
