"""Questions about topics and groups, each answered or refused within a few seconds."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from threading import Lock
from time import monotonic
from typing import NamedTuple, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_exponential

from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.transport.kafka.adapter import (
    REQUEST_SECONDS,
    Adapter,
    Admin,
    Consumer,
    GroupState,
    Partition,
    Producer,
    Topic,
    Watermark,
    close_promptly,
    within,
)
from stream_nb.transport.kafka.settings import SAFER_BATCH_BYTES, Settings

T = TypeVar("T")

COORDINATOR_SECONDS = 30.0


class Span(NamedTuple):
    """The offsets that one partition covers; see `Watermark`."""

    oldest: int
    end: int
    high_water: int


@dataclass(frozen=True)
class Snapshot:
    """Topics and partitions as they were at one moment. Those that do not exist are left out."""

    topics: Mapping[str, Topic]
    spans: Mapping[Partition, Span]

    def ends(self) -> dict[Partition, int]:
        """Where each partition that has records ends."""
        return {p: span.end for p, span in self.spans.items() if span.end > span.oldest}


def partitions_of(topics: Mapping[str, Topic]) -> set[Partition]:
    return {Partition(name, n) for name, topic in topics.items() for n in range(topic.partitions)}


class Cluster:
    """The way to one cluster. It connects on first use, and threads may share it.

    A client that fails is replaced. So that the new one does not depend on a broker that may be
    the cause, it gets the addresses of all the brokers last seen, besides those given.
    """

    def __init__(self, adapter: Adapter, settings: Settings) -> None:
        self.settings = settings
        self._adapter = adapter
        self._servers = settings.servers
        self._idle: list[Admin] = []
        self._was_let_in = False
        self._closed = False
        self._lock = Lock()

    def consumer(self, group: str | None) -> Consumer:
        return self._in_time(lambda: self._adapter.consumer(self._servers, group))

    def producer(self, transactional_id: str | None, batch_bytes: int) -> Producer:
        self.ping()  # A producer retries a refused login silently.
        producer = self._in_time(
            partial(self._adapter.producer, self._servers, transactional_id, batch_bytes)
        )
        if transactional_id:
            try:
                producer.start_transactions(2 * REQUEST_SECONDS)
            except StreamNBError:
                close_promptly(producer.close)
                raise
        return producer

    def ping(self) -> None:
        self._ask(self._note_brokers)

    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        return self._ask(lambda admin: admin.describe(topics))

    def setting(self, topic: str, name: str) -> str:
        return self._ask(lambda admin: admin.setting(topic, name))

    def batch_bytes(self, topic: str) -> int:
        """Give the size of batch that a topic takes, with room for compression that fails."""
        with suppress(StreamNBError, ValueError):
            if self.describe([topic]):
                limit = int(self.setting(topic, "max.message.bytes"))
                return max(limit - limit // 32, 1)
        return self.settings.batch_bytes(SAFER_BATCH_BYTES)

    def snapshot(
        self, topics: Sequence[str], only: Collection[Partition] | None = None
    ) -> Snapshot:
        """Describe the topics, and measure all their partitions or only some."""

        def measure(admin: Admin) -> Snapshot:
            found = admin.describe(topics)
            wanted = partitions_of(found)
            if only is not None:
                wanted.intersection_update(only)
            marks = [admin.offsets(wanted, mark) for mark in Watermark] if wanted else []
            return Snapshot(found, {p: Span(*(offsets[p] for offsets in marks)) for p in wanted})

        return self._ask(measure)

    def ends(self, topics: Sequence[str]) -> dict[str, int]:
        return {str(partition): end for partition, end in self.snapshot(topics).ends().items()}

    def assigned(self, group: str) -> set[Partition]:
        return self._ask(lambda admin: admin.assigned(group))

    def group_state(self, group: str) -> GroupState:
        return self._ask(lambda admin: admin.group_state(group))

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Wait for the group's coordinator, which a broker that has just started has yet to load.

        This takes a consumer: librdkafka's admin client crashes if the coordinator has moved.
        """

        def ask() -> dict[Partition, int]:
            with closing(self.consumer(group)) as consumer:
                return consumer.committed(partitions)

        return self._retry(ask, COORDINATOR_SECONDS)

    def create(self, topic: str, partitions: int | None) -> None:
        """Create the topic if it is missing, and wait until the brokers know it."""

        def ensure(admin: Admin) -> None:
            if topic not in admin.describe([topic]):
                admin.create(topic, partitions)
                if topic not in admin.describe([topic]):
                    raise self.settings.unavailable(f"the new topic {topic} is not ready")

        self._ask(ensure)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        for admin in idle:
            close_promptly(admin.close)

    def _ask(self, question: Callable[[Admin], T]) -> T:
        """Ask again for a few seconds, which outlasts a change of leader."""
        return self._retry(partial(self._ask_once, question), REQUEST_SECONDS)

    def _retry(self, call: Callable[[], T], seconds: float) -> T:
        """Begin tries for so long, and give the last one the time of a request to finish."""
        deadline = monotonic() + seconds + REQUEST_SECONDS
        failure = self.settings.unavailable("it did not answer")
        tries = Retrying(
            retry=retry_if_exception_type(Unavailable),
            stop=stop_after_delay(seconds),
            wait=wait_exponential(0.05, max=0.5),
            reraise=True,
        )
        with suppress(TimeoutError):
            for attempt in tries:
                with attempt:
                    try:
                        return within(deadline - monotonic(), call)
                    except Unavailable as error:
                        failure = error  # It tells more than a later try that is cut short.
                        raise
        raise failure

    def _ask_once(self, question: Callable[[Admin], T]) -> T:
        """Borrow a connection. One that fails is dropped, with all it believed of the cluster."""
        with self._lock:
            idle = self._idle.pop() if self._idle else None
        admin = self._adapter.admin(self._servers) if idle is None else idle
        try:
            if idle is None:
                self._log_in(admin)
            answer = question(admin)
        except Exception:
            close_promptly(admin.close)
            raise
        with self._lock:
            if self._closed:
                admin.close()
            else:
                self._idle.append(admin)
        return answer

    def _log_in(self, admin: Admin) -> None:
        """Doubt one refusal after a login that worked: its token may have been about to run out."""
        try:
            self._note_brokers(admin)
        except StreamNBError as error:
            if isinstance(error, Unavailable) or not self._was_let_in:
                raise
            self._was_let_in = False
            raise Unavailable(str(error)) from None
        self._was_let_in = True

    def _note_brokers(self, admin: Admin) -> None:
        given = [address.strip() for address in self.settings.servers.split(",")]
        found = [
            f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            for host, port in admin.brokers()
        ]
        self._servers = ",".join(dict.fromkeys(given + found))

    def _in_time(self, call: Callable[[], T]) -> T:
        try:
            return within(2 * REQUEST_SECONDS, call)
        except TimeoutError:
            raise self.settings.unavailable("it did not answer") from None
