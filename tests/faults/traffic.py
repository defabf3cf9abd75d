"""A steady flow of labels and events, with the record of what was sent."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event, Lock

from tests.workers import oracle
from tests.workers.pipeline import Pipeline

LUMP, LUMP_SECONDS = 100, 0.1
LOTS = 1000
STRETCH = 5000
MALFORMED_EVERY = 1000

# The vocabulary is small and the ledger capped, so a worker's memory has no reason to grow.
SPEC = """
corrections_mb = 2
budget = 100_000

[fields]
text = "text"
lot = "category"
"""


class Traffic:
    """Each event goes once to the labels topic and once, unlabelled, to the events topic.

    Its `lot` shares a count with few other events, so that one label lost and another counted
    twice show as such. Only every fourth stretch of labels has ids, which exercise the ledger;
    the others are guarded by the offsets alone.
    """

    def __init__(self, pipeline: Pipeline, partitions: int) -> None:
        self.sent = 0
        self.counts = oracle.Counts()
        self.malformed: set[bytes] = set()
        self.partitions = partitions
        self._pipeline = pipeline
        self._lock, self._closed = Lock(), Event()
        self._is_flowing = False
        self._thread = ThreadPoolExecutor(1)
        self._flow = self._thread.submit(self._run)

    def resume(self) -> None:
        self._is_flowing = True

    def pause(self) -> None:
        """Return once the broker has all that was sent."""
        with self._lock:
            self._is_flowing = False
        if self._flow.done():
            self._flow.result()
        self._pipeline.broker.flush()

    def top_up(self, total: int) -> None:
        while self.sent < total:
            with self._lock:
                self._send()

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown()

    def _run(self) -> None:
        while not self._closed.wait(LUMP_SECONDS):
            with self._lock:
                if self._is_flowing:
                    self._send()

    def _send(self) -> None:
        pipeline, broker = self._pipeline, self._pipeline.broker
        events = oracle.synthetic(LUMP, start=self.sent, ids=self.sent // STRETCH % 4 == 3)
        for number, event in enumerate(events, self.sent):
            event["lot"], partition = str(number % LOTS), number % self.partitions
            broker.queue(pipeline.labels, event, partition=partition)
            broker.queue(
                pipeline.events, {"id": number, "text": event["text"]}, partition=partition
            )
            if number % MALFORMED_EVERY == 0:
                self.malformed.add(record := b"{malformed %d" % number)
                broker.queue(pipeline.labels, record, partition=partition)
        broker.producer.poll(0)
        self.counts.update(oracle.count(events))
        self.sent += LUMP
