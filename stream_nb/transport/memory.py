"""Topics in memory, for a pipeline inside one process. Each has a single partition."""

import time
from collections import defaultdict
from collections.abc import Mapping

from stream_nb.transport.protocol import (
    Batch,
    Headers,
    Positions,
    Record,
    Sink,
    Source,
    StoredPositions,
    fitting,
)


class MemoryBroker:
    def __init__(self) -> None:
        self.topics: defaultdict[str, list[Record]] = defaultdict(list)

    def source(self, topic: str, *, stored: StoredPositions | None = None) -> Source:
        """Read from `stored` if that is given, and otherwise from the oldest record."""
        return MemorySource(self.topics[topic], f"{topic}:0", stored)

    def sink(self) -> Sink:
        return MemorySink(self.topics)


class MemorySink(Sink):
    def __init__(self, topics: Mapping[str, list[Record]]) -> None:
        self._topics = topics

    def send(self, topic: str, key: bytes | None, value: bytes | None, headers: Headers) -> None:
        records, now = self._topics[topic], time.time_ns() // 1_000_000
        records.append(Record(topic, 0, len(records), now, key, value, headers))

    def flush(self) -> None:
        """Do nothing: a record is in its topic as soon as it is sent."""

    def close(self) -> None:
        pass


class MemorySource(Source):
    def __init__(self, records: list[Record], name: str, stored: StoredPositions | None) -> None:
        self._records, self._name = records, name
        self._committed: dict[str, int] = {}
        self._stored = stored or self._committed.copy
        self._position = self._stored().get(name)

    def poll(self, *, max_records: int, max_bytes: int, timeout: float) -> Batch:
        """Never wait, since whoever sends is the caller."""
        start, first = {self._name: self._position}, self._position or 0
        records = fitting(self._records[first : first + max_records], max_bytes)
        if not records:
            return Batch([], start, {})
        self._position = first + len(records)
        return Batch(records, start, {self._name: self._position})

    def rewind(self) -> None:
        self._position = self._stored().get(self._name)

    def commit(self, positions: Mapping[str, int | None]) -> None:
        if offset := positions.get(self._name):
            self._committed[self._name] = offset

    def ends(self) -> Positions:
        return {self._name: len(self._records)} if self._records else {}

    def lag(self) -> int:
        return len(self._records) - (self._position or 0)

    def caught_up(self) -> bool:
        return not self.lag()

    def close(self) -> None:
        pass
