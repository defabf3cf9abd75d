"""A stand-in for the workers' loops, and ways to wait without sleeping."""

import time
import uuid
from collections.abc import Callable

from confluent_kafka import Producer

from stream_nb.errors import Unavailable
from stream_nb.transport.kafka import Kafka
from stream_nb.transport.protocol import Batch

PATIENCE_SECONDS = 60


def until(condition: Callable[[], object], step: Callable[[], object] | None = None) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        step() if step else time.sleep(0.02)


def write(address: str, topic: str, count: int, *, partition=0, size=0, **settings) -> list[bytes]:
    values = [uuid.uuid4().hex.encode().ljust(size, b".") for _ in range(count)]
    options = {key.replace("_", "."): value for key, value in settings.items()}
    failures = []
    producer = Producer({"bootstrap.servers": address, "enable.idempotence": False, **options})
    for value in values:
        producer.produce(
            topic, value, partition=partition, on_delivery=lambda error, _: failures.append(error)
        )
    assert producer.flush(PATIENCE_SECONDS) == 0
    assert not any(failures)
    return values


class Worker:
    """Polls as a learner does when given a `store`, fence included, and else as a scorer."""

    def __init__(self, cluster: Kafka, topic, group: str, store: dict | None, **options) -> None:
        self.store = store
        self.store_away = False
        self.values: list[bytes] = []
        self.held: set[str] = set()
        self.conflicts = 0
        topics = [topic] if isinstance(topic, str) else topic
        stored = None if store is None else self._read_store
        self.source = cluster.source(topics, group, stored=stored, **options)

    def poll(self, max_records=500, max_bytes=2**20) -> Batch:
        """Take a batch, and neither store nor commit it."""
        batch = self.source.poll(max_records=max_records, max_bytes=max_bytes, timeout=0.05)
        self.held = set(batch.start)
        return batch

    def next_batch(self, **limits) -> Batch:
        batches = []
        until(lambda: batches and batches[-1].end, lambda: batches.append(self.poll(**limits)))
        return batches[-1]

    def keep(self, batch: Batch) -> None:
        if self.store is not None:
            if any(self.store.get(name) != offset for name, offset in batch.start.items()):
                self.conflicts += 1
                self.source.rewind()
                return
            self.store.update(batch.end)
        self.values += [record.value for record in batch.records]
        self.source.commit(batch.end)

    def step(self) -> None:
        self.keep(self.poll())

    def step_through_faults(self) -> None:
        try:
            self.step()
        except Unavailable:
            self.source.rewind()

    def drain(self) -> list[bytes]:
        """Work until caught up, and return the values that took."""
        before = len(self.values)
        until(self.source.caught_up, self.step)
        return self.values[before:]

    def close(self) -> None:
        self.source.close()

    def _read_store(self) -> dict:
        if self.store_away:
            raise Unavailable("the store is away")
        return dict(self.store)


def together(*workers: Worker) -> Callable[[], None]:
    def step() -> None:
        for worker in workers:
            worker.step()

    return step
