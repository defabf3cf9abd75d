"""The same learner and scorer in this process, with lists for topics."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from stream_nb.cli.demo.pipeline import Pipeline
from stream_nb.learning.trainer import Trainer
from stream_nb.serde.codecs import decode
from stream_nb.spec import Overrides
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import Store
from stream_nb.transport.memory import MemoryBroker
from stream_nb.workers.dead_letters import DeadLetters
from stream_nb.workers.follower import Follower
from stream_nb.workers.learner.learner import Learner
from stream_nb.workers.monitor import Monitor
from stream_nb.workers.scorer.router import Output
from stream_nb.workers.scorer.scorer import Scorer
from stream_nb.workers.scorer.topics import OutputTopics


class Embedded:
    def __init__(
        self, learner: Learner, scorer: Scorer, broker: MemoryBroker, store: Store
    ) -> None:
        self.store = store
        self._learner, self._scorer, self._broker = learner, scorer, broker

    def teach(self, records: Sequence[bytes]) -> None:
        self._work(self._learner, "labels", records)

    def ask(self, records: Sequence[bytes]) -> list[dict[str, Any]]:
        self._broker.topics["predictions"].clear()
        self._work(self._scorer, "events", records)
        return [decode(record.value) for record in self._broker.topics["predictions"]]

    def _work(self, worker: Learner | Scorer, topic: str, records: Sequence[bytes]) -> None:
        self._broker.sink().send_many(topic, [None] * len(records), records)
        while not worker.caught_up():
            worker.step()
        worker.finish()


@contextmanager
def embedded(model: str, overrides: Overrides) -> Iterator[Pipeline]:
    store, broker = MemoryStore(model), MemoryBroker()
    trainer, refusals = Trainer(store, overrides, remembers=True), DeadLetters(broker.sink())
    learner = Learner(trainer, broker.source("labels"), refusals, Monitor("learner", model))
    with closing(Follower(store, overrides)) as follower:
        events, monitor = broker.source("events"), Monitor("scorer", model)
        output = Output(OutputTopics("predictions"))
        scorer = Scorer(follower, events, broker.sink(), output, monitor)
        yield Embedded(learner, scorer, broker, store)
