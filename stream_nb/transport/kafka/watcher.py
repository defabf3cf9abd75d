"""Keeps a snapshot of a source's topics fresh, so that polling never waits on a slow broker."""

from collections.abc import Iterable, Sequence
from threading import Condition, Thread

from stream_nb.transport.kafka.adapter import Partition
from stream_nb.transport.kafka.cluster import Cluster, Snapshot

INTERVAL_SECONDS = 1.0


class Watcher:
    """Measures the topics on a thread of its own. `snapshot` is the last one that succeeded."""

    def __init__(self, cluster: Cluster, topics: Sequence[str], first: Snapshot) -> None:
        self.snapshot = first
        self._failure: Exception | None = None
        self._cluster = cluster
        self._topics = topics
        self._partitions: list[Partition] = []
        self._fresh = False
        self._closed = False
        self._changed = Condition()
        self._thread = Thread(target=self._run, name="kafka-watcher", daemon=True)
        self._thread.start()

    def follow(self, partitions: Iterable[Partition]) -> None:
        """Measure these partitions from now on, starting at once."""
        with self._changed:
            self._partitions = list(partitions)
            self._fresh = False
            self._changed.notify_all()

    def fresh(self, timeout: float) -> Snapshot | None:
        """Wait for a snapshot begun since the last call of `follow`."""
        with self._changed:
            return self.snapshot if self._changed.wait_for(lambda: self._fresh, timeout) else None

    def check(self) -> None:
        """Raise what stopped the last snapshot, if anything did."""
        if failure := self._failure:
            raise failure.with_traceback(None)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(INTERVAL_SECONDS)

    def _run(self) -> None:
        while not self._closed:
            self._measure_and_rest(self._partitions)

    def _measure_and_rest(self, partitions: list[Partition]) -> None:
        snapshot = failure = None
        try:
            snapshot = self._cluster.snapshot(self._topics, partitions)
        except Exception as error:
            failure = error
        with self._changed:
            self._failure = failure
            if snapshot and partitions is self._partitions:
                self.snapshot, self._fresh = snapshot, True
                self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._closed or partitions is not self._partitions, INTERVAL_SECONDS
            )
