"""The same learner and scorer in this process, with lists for topics."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from stream_nb.cli.demo.pipeline import Pipeline
from stream_nb.learning.trainer import Trainer
from stream_nb.serde.codecs import decode
from stream_nb.spec import Overrides
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import Store, now
from stream_nb.transport.protocol import Batch, Headers, Positions, Record
from stream_nb.workers.dead_letters import DeadLetters
from stream_nb.workers.follower import Follower
from stream_nb.workers.learner.learner import Learner
from stream_nb.workers.monitor import Monitor
from stream_nb.workers.scorer.scorer import Output, Scorer


class Topics(defaultdict[str, list[Record]]):
    """A `Sink`."""

    def send(self, topic: str, key: bytes | None, value: bytes | None, headers: Headers) -> None:
        self[topic].append(Record(topic, 0, len(self[topic]), now(), key, value, headers))

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass


class Reader:
    """A `Source` on one of those topics."""

    def __init__(self, topics: Topics, topic: str) -> None:
        self._records, self._name = topics[topic], f"{topic}:0"
        self._polled = self._committed = 0

    def poll(self, *, max_records: int, max_bytes: int, timeout: float) -> Batch:
        start = self._polled
        records = self._records[start : start + max_records]
        self._polled += len(records)
        return Batch(
            records, {self._name: start or None}, {self._name: self._polled} if records else {}
        )

    def rewind(self) -> None:
        self._polled = self._committed

    def commit(self, positions: Mapping[str, int | None]) -> None:
        self._committed = positions.get(self._name) or self._committed

    def ends(self) -> Positions:
        return {self._name: len(self._records)}

    def lag(self) -> int:
        return len(self._records) - self._polled

    def caught_up(self) -> bool:
        return not self.lag()

    def topic_ids(self) -> Mapping[str, str]:
        return {}

    def close(self) -> None:
        pass


class Embedded:
    def __init__(self, learner: Learner, scorer: Scorer, topics: Topics, store: Store) -> None:
        self.store = store
        self._learner, self._scorer, self._topics = learner, scorer, topics

    def teach(self, records: Sequence[bytes]) -> None:
        self._work(self._learner, "labels", records)

    def ask(self, records: Sequence[bytes]) -> list[dict[str, Any]]:
        self._topics["predictions"].clear()
        self._work(self._scorer, "events", records)
        return [decode(record.value) for record in self._topics["predictions"]]

    def _work(self, worker: Learner | Scorer, topic: str, records: Sequence[bytes]) -> None:
        for value in records:
            self._topics.send(topic, None, value, ())
        while not worker.caught_up():
            worker.step()
        worker.finish()


@contextmanager
def embedded(model: str, overrides: Overrides) -> Iterator[Pipeline]:
    store, topics = MemoryStore(model), Topics(list)
    trainer, refusals = Trainer(store, overrides), DeadLetters(topics)
    learner = Learner(trainer, Reader(topics, "labels"), refusals, Monitor("learner", model))
    with closing(Follower(store, overrides)) as follower:
        events, monitor = Reader(topics, "events"), Monitor("scorer", model)
        scorer = Scorer(follower, events, topics, Output("predictions"), monitor)
        yield Embedded(learner, scorer, topics, store)
