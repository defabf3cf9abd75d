"""Real servers, and worker processes on them."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import redis

from deploy.local import KafkaServer, RedisServer
from stream_nb.transport.kafka import Client, Kafka

PEERS = Path(__file__).parent / "peers"
PEERS_PYTHON = Path(sys.prefix) / "peers" / "bin" / "python"
PATIENCE_SECONDS = 300

# One thread each, so that no contender's CPU time includes a numeric library's idle threads.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("STREAM_NB_")} | {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class Rig:
    def __init__(self, directory, kafka, redis_server, held):
        self.servers, self.url = kafka.address, redis_server.url
        self.redis_process = psutil.Process(redis_server.pid)
        self.redis = held.enter_context(redis.Redis.from_url(self.url))
        self.kafka = held.enter_context(closing(Kafka(self.servers, Client.CONFLUENT)))
        self._sink = held.enter_context(closing(self.kafka.sink()))
        self._directory, self._numbers, self._running = directory, count(), {}

    def name(self):
        return f"bench-{next(self._numbers)}"

    def topic(self):
        self.kafka.create_topic(topic := self.name(), 1)
        return topic

    def send(self, topic, records, number):
        for key, value in islice(records, number):
            self._sink.send(topic, key, value, ())
        self._sink.flush()

    def size(self, topic):
        return sum(self.kafka.ends([topic]).values())

    def stream_nb(self, command, model, *arguments):
        servers = [] if command == "train" else ["--kafka", self.servers]
        where = ["--model", model, "--store", self.url, *servers]
        return [sys.executable, "-m", "stream_nb", command, *map(str, arguments), *where]

    def peer(self, script, *arguments):
        python = PEERS_PYTHON if script == "quix_river" else sys.executable
        return [python, PEERS / f"{script}.py", self.servers, *map(str, arguments)]

    def trained(self, data):
        """Give the name of a new model that has learned the training set."""
        command = self.stream_nb("train", model := self.name(), data.training_file)
        subprocess.run(command, env=ENVIRONMENT, check=True, stdout=subprocess.DEVNULL)
        return model

    @contextmanager
    def running(self, command):
        log = self._directory / f"{self.name()}.log"
        with (
            log.open("wb") as output,
            psutil.Popen(command, env=ENVIRONMENT, stderr=output) as process,
        ):
            self._running[process] = log
            try:
                yield process
            finally:
                del self._running[process]
                process.kill()

    def until(self, done):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not done():
            for process, log in self._running.items():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{process.args} stopped or hangs:\n{log.read_text()}")
            time.sleep(0.02)


@contextmanager
def rig():
    with ExitStack() as held:
        directory = Path(held.enter_context(TemporaryDirectory(prefix="stream-nb-bench-")))
        # Other collectors stop the broker for about 1% of the time, which would set every p99.
        kafka = held.enter_context(KafkaServer(directory / "kafka", collector="Z"))
        yield Rig(directory, kafka, held.enter_context(RedisServer(directory / "redis")), held)


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)
