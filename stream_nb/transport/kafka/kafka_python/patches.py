"""Mends faults in kafka-python. Each function says what goes wrong without it.

These reach into the client, which is why the dependency is pinned to one minor version.
"""

from threading import Event
from typing import Any

from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.net.inet import KafkaNetSocket
from kafka.record.default_records import DefaultRecordBatch


def patch_the_library() -> None:
    _close_failed_sockets()
    _skip_needless_naps()
    _tolerate_bad_header_names()
    _tolerate_empty_markers()


def _close_failed_sockets() -> None:
    """The client leaves them to the garbage collector, so hundreds gather in an outage."""
    connect = KafkaNetSocket.sock_connect

    async def connect_or_close(self: Any, net: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return await connect(self, net, sock, *args, **kwargs)
        except errors.KafkaError:
            sock.close()
            raise

    KafkaNetSocket.sock_connect = connect_or_close


def _skip_needless_naps() -> None:
    """The client looks for records, and then for requests in flight.

    If an answer arrives between the two it finds neither, takes itself to be idle and sleeps for
    100 ms, often enough to set a scorer's p99.
    """
    fetch = Fetcher.fetch_records

    def fetch_and_look_again(fetcher: Any, *args: Any, **kwargs: Any) -> tuple[Any, bool]:
        records, idle = fetch(fetcher, *args, **kwargs)
        return records, idle and not fetcher._completed_fetches

    Fetcher.fetch_records = fetch_and_look_again


def _tolerate_bad_header_names() -> None:
    """Brokers accept a name that is not UTF-8, and the client then calls its whole batch corrupt.

    One such record would stop every worker for good.
    """
    read_strictly = DefaultRecordBatch._read_msg

    def read_leniently(batch: Any) -> Any:
        try:
            return read_strictly(batch)
        except UnicodeDecodeError:
            batch._buffer = _Lenient(batch._buffer)
            return read_strictly(batch)

    DefaultRecordBatch._read_msg = read_leniently


class _Lenient(bytes):
    """Bytes whose slices decode whatever they hold."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _Lenient(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def _tolerate_empty_markers() -> None:
    """Compaction empties a transaction's marker, but keeps its batch to remember the producer.

    The client expects a record in it and raises `RuntimeError`, which would stop every worker.
    """

    def contains_abort_marker(_records: Any, batch: Any) -> bool:
        marker = next(batch, None) if batch.is_control_batch else None
        return marker is not None and bool(marker.abort)

    Fetcher.PartitionRecords._contains_abort_marker = contains_abort_marker


def read_before_closing(transport: Any) -> None:
    """A broker refuses a login and hangs up. The client would drop the refusal unread."""
    receive = transport._sock_recv

    def receive_what_came() -> tuple[bytes, Exception | None]:
        data, error = receive()
        return data, None if data else error

    transport._sock_recv = receive_what_came


def never_create_topics(consumer: Any) -> None:
    """The client takes this as an option, but never passes it on."""
    consumer._cluster.config["allow_auto_create_topics"] = False


def close_at_once(producer: Any) -> None:
    """The client's `close` gives up, and leaves its thread running, if a record is unsent."""
    producer._sender.force_close()
    producer._sender.join()
    producer.close(0)


class BackgroundJoin:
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
