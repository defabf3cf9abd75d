"""Reads a whole topic once, outside any consumer group."""

from collections.abc import Iterator, Mapping

from stream_nb.errors import Gap
from stream_nb.transport.kafka.adapter import REQUEST_SECONDS, OutOfRange, Partition, Truncated
from stream_nb.transport.kafka.cluster import Cluster, Snapshot
from stream_nb.transport.kafka.deadline import close_promptly
from stream_nb.transport.protocol import Record

FETCH_RECORDS = 2000
FETCH_SECONDS = 0.1
IDLE_FETCHES = int(REQUEST_SECONDS / FETCH_SECONDS)


def read(
    cluster: Cluster, topic: str, snapshot: Snapshot, last: int | None, start: Mapping[int, int]
) -> Iterator[Record]:
    """Yield the records that the snapshot found, less any that retention removes meanwhile."""
    ends = snapshot.ends()
    unread = {p: max(snapshot.spans[p].oldest, start.get(p.number, 0)) for p in ends}
    unread = {p: offset for p, offset in unread.items() if offset < ends[p]}
    if last is not None:
        unread = {p: max(oldest, ends[p] - last) for p, oldest in unread.items()}
    if not unread:
        return
    consumer = cluster.consumer(None)
    try:
        consumer.read_from(unread)
        idle = 0
        while unread:
            try:
                records, reached = consumer.fetch(FETCH_RECORDS, FETCH_SECONDS)
                idle = 0 if records else idle + 1
            except Truncated:
                raise Gap(f"Topic {topic} was cut short while it was being read") from None
            except OutOfRange:
                records, reached, idle = [], {}, IDLE_FETCHES

            for record in records:
                partition = Partition(topic, record.partition)
                if record.offset < ends[partition]:
                    yield record
                reached[partition] = max(reached.get(partition, 0), record.offset + 1)
            unread = {p: max(offset, reached.get(p, 0)) for p, offset in unread.items()}

            if idle == IDLE_FETCHES:  # The snapshot raises if the broker has gone.
                now = cluster.snapshot([topic])
                first_id = snapshot.topics[topic].id
                if topic not in now.topics or first_id not in ("", now.topics[topic].id):
                    raise Gap(f"Topic {topic} was deleted while it was being read")
                unread = {p: max(offset, now.spans[p].oldest) for p, offset in unread.items()}
                consumer.read_from(unread)
                idle = 0
            unread = {p: offset for p, offset in unread.items() if offset < ends[p]}
    finally:
        close_promptly(consumer.close)
