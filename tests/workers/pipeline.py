"""One model with its topics and workers, driven through the command line."""

import itertools
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from redis import Redis
from typer.testing import CliRunner

from stream_nb.cli import application
from tests.workers import oracle
from tests.workers.broker import Broker, headers_of
from tests.workers.process import Process
from tests.workers.waiting import repeating, until

CLIENTS = ("kafka-python", "confluent")
SESSION = "STREAM_NB_KAFKA__SESSION_TIMEOUT_MS"
SETTINGS = {
    SESSION: "45000",  # so that a busy machine causes no rebalance, which repeats predictions
    "STREAM_NB_KAFKA__HEARTBEAT_INTERVAL_MS": "200",
    "STREAM_NB_KAFKA__TOPIC_METADATA_REFRESH_INTERVAL_MS": "500",
}
QUIETER = {
    "STREAM_NB_KAFKA__HEARTBEAT_INTERVAL_MS": "500",
    "STREAM_NB_KAFKA__TOPIC_METADATA_REFRESH_INTERVAL_MS": "3000",
}


class Pipeline:
    """`store` is where commands keep the model, and `redis` is where tests look for it."""

    def __init__(self, kafka: str, store: str, model: str, directory: Path) -> None:
        self.broker, self.model, self.directory = Broker(kafka), model, directory
        self.client, self._settings = CLIENTS[0], dict(SETTINGS)
        self.use_redis(store)
        self.labels, self.events = f"{model}.labels", f"{model}.events"
        self.output = f"{model}.predictions"
        self.groups = {
            "learn": f"stream-nb.learn.{model}.{self.labels}",
            "score": f"stream-nb.score.{model}.{self.events}+{self.output}",
        }
        self.processes: list[Process] = []
        self._numbers = itertools.count()

    def use_redis(self, url: str) -> None:
        self.store, self.redis = url, Redis.from_url(url, decode_responses=True, protocol=2)

    def expect_deaths(self, *, stalls: bool = False) -> None:
        """Have the groups give up quickly on a silent worker, or on one that stops polling."""
        self._settings[SESSION] = "3000"
        if stalls:
            self._settings["STREAM_NB_KAFKA__MAX_POLL_INTERVAL_MS"] = "15000"

    def create_topics(self, partitions: int = 1) -> None:
        self.broker.create_all([self.labels, self.events], partitions)

    def spec(self, text: str) -> str:
        """Write a spec, and give the option that names it."""
        path = self.directory / "spec.toml"
        path.write_text(text)
        return f"--spec={path}"

    def start(
        self, command: str, *options: object, settings: dict[str, str] | None = None
    ) -> Process:
        """Start `learn` or `score` as a process."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("STREAM_NB_")}
        log = self.directory / f"{command}-{next(self._numbers)}.log"
        environment = inherited | self._settings | (settings or {})
        process = Process(self.line(command, *options), environment, log)
        self.processes.append(process)
        return process

    def run(self, command: str, *options: object, status: int = 0) -> str:
        """Run a command in this process, a worker until it is idle, and give what it printed."""
        arguments = self.line(command, *options)
        return self.run_line(arguments + ["--exit-when-idle"] * (command in self.groups), status)

    def run_line(self, arguments: list[str], status: int = 0) -> str:
        root = logging.getLogger()
        handlers, level = root.handlers[:], root.level
        try:
            result = CliRunner().invoke(
                application(), arguments, env=self._settings, catch_exceptions=False
            )
        finally:
            root.handlers, root.level = handlers, level
        assert result.exit_code == status, result.output
        return result.output

    @contextmanager
    def holding_first_partition(self) -> Iterator[None]:
        """Be a learner that never gets anywhere. Its name sorts first, so it gets partition 0."""
        group = self.groups["learn"]
        idler = self.broker.consumer(group_id=group, client_id="a", heartbeat_interval_ms=200)
        idler.subscribe([self.labels])
        with closing(idler), repeating(lambda: idler.consume(10_000, 0.05), pause=0):
            self.until_shared("learn", 1)
            yield

    @contextmanager
    def traffic(self, topic: str, more: Callable[[int], list[dict]]) -> Iterator[list[dict]]:
        """Keep sending `more(events sent so far)`, and give the list that collects them."""
        sent = []

        def send() -> None:
            self.broker.send(topic, events := more(len(sent)))
            sent.extend(events)

        with repeating(send, pause=0.02):
            yield sent

    def until(self, condition: Callable[[], object], what: str) -> None:
        """Wait, but fail at once if a worker exits unasked."""

        def holds() -> object:
            for process in self.processes:
                process.check()
            return condition()

        until(holds, what)

    def until_shared(self, command: str, members: int) -> None:
        def is_shared() -> bool:
            shares = self.broker.shares(self.groups[command])
            return len(shares) == members and all(shares)

        self.until(is_shared, f"{members} workers {command} from partitions of their own")

    def until_learned(self) -> None:
        """Wait until the stored offsets have passed all the labels sent so far."""
        ends = self._ends(self.labels)
        self.until(lambda: _reached(self.offsets(), ends), "the labels are learned")

    def until_scored(self, more: int = 0) -> None:
        """Wait until the scorers have committed all the events sent so far, and `more` after."""
        ends = {partition: end + more for partition, end in self._ends(self.events).items()}
        group = self.groups["score"]
        self.until(lambda: _reached(self.broker.committed(group), ends), "the events are scored")

    def until_current(self, *scorers: Process) -> None:
        self.until(
            lambda: all(s.metric("stream_nb_model_version") == self.version() for s in scorers),
            "the replicas are current",
        )

    def key(self, table: str) -> str:
        return f"snb:{{{self.model}}}:{table}"

    def table(self, name: str) -> dict[str, str]:
        return {str(k): str(v) for k, v in self.redis.hgetall(self.key(name)).items()}

    def counts(self) -> oracle.Counts:
        return oracle.stored(self.redis, self.model)

    def learned(self) -> int:
        return sum(map(int, self.table("classes").values()))

    def version(self) -> int:
        return int(self.table("meta").get("version", 0))

    def offsets(self) -> dict[int, int]:
        stored = self.table("offsets").items()
        return {int(name.split(":")[1]): int(at) for name, at in stored if name[:5] != "file:"}

    def predictions(self) -> list[dict[str, Any]]:
        return [json.loads(message.value() or b"") for message in self.broker.read(self.output)]

    def refusals(self, topic: str) -> list[dict[str, str]]:
        """Give the headers of a topic's dead letters."""
        return list(map(headers_of, self.broker.read(f"{topic}.dead-letter")))

    def logs(self) -> str:
        return "".join(f"--- {p.name}\n{p.log[-3000:]}" for p in self.processes)

    def close(self) -> None:
        for process in self.processes:
            process.kill()
        self.broker.close()
        self.redis.close()

    def _ends(self, topic: str) -> dict[int, int]:
        found = []
        self.until(lambda: not found.append(self.broker.ends(topic)), "Kafka answers")
        return found[0]

    def line(self, command: str, *options: object) -> list[str]:
        """Give a command's line. Of an option given twice, the later one holds."""
        model = [f"--store={self.store}", f"--model={self.model}"]
        kafka = [f"--kafka={self.broker.address}", f"--client={self.client}"]
        usual = {
            "learn": [*model, *kafka, f"--topic={self.labels}"],
            "score": [*model, *kafka, f"--topic={self.events}", f"--output={self.output}"],
            "feed": kafka,
        }
        return [command, *usual.get(command, model), *map(str, options)]


def _reached(offsets: dict[int, int], ends: dict[int, int]) -> bool:
    return all(offsets.get(partition, 0) >= end for partition, end in ends.items())
