"""Real servers, and worker processes on them."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from itertools import count, islice
from pathlib import Path

import psutil
import redis
import tomli_w
from confluent_kafka import Producer

from benchmarks.data import dataset, scratch
from deploy.local import KafkaServer, RedisServer
from deploy.local.cache import cached
from stream_nb.transport.kafka import Client, Kafka

PEERS = Path(__file__).parent / "peers"
PEERS_PYTHON = Path(sys.prefix) / "peers" / "bin" / "python"
PATIENCE_SECONDS = 120
RELEASED, RELEASED_COMMIT = "the last release", "c47ed7b"

# One thread each, so that no contender's CPU time includes a numeric library's idle threads.
# Each starts from bytecode, as an installed package does.
LEFT_OUT = "STREAM_NB_", "PYTHONDONTWRITEBYTECODE"
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(LEFT_OUT)} | {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class Bench(ExitStack):
    """What every part is given: the options, the data, and servers if it asks for them."""

    def __init__(self, effort, chosen, checkout):
        super().__init__()
        self.effort, self._chosen, self._checkout = effort, chosen, checkout

    @cached_property
    def released(self):
        """The folder of the version to measure against, whose kernels are now compiled."""
        folder = self._checkout or cached(f"release-{RELEASED_COMMIT}", _export_release)
        warming = [*python(folder), "-m", "stream_nb.api.warm_up"]
        subprocess.run(warming, env=ENVIRONMENT, check=True)
        return folder

    def dataset(self, name):
        return dataset(name, self.effort.is_quick)

    def datasets(self, *names):
        return [self.dataset(name) for name in names if name in (self._chosen or names)]

    @cached_property
    def _broker(self):
        # Other collectors stop the broker for about 1% of the time, which would set every p99.
        return self.enter_context(KafkaServer(scratch(), collector="Z"))

    @contextmanager
    def rig(self):
        """The broker is shared. Redis is new, so that no part pays for another's keys.

        It never rewrites its file, since that would be charged to whoever was running.
        """
        with (
            RedisServer(scratch(), options=("--auto-aof-rewrite-percentage", 0)) as server,
            redis.Redis.from_url(server.url) as client,
            closing(Kafka(self._broker.address, Client.CONFLUENT)) as kafka,
        ):
            yield Rig(self._broker.address, kafka, server, client, self.effort)


class Rig:
    _numbers = count()

    def __init__(self, servers, kafka, redis_server, redis_client, effort):
        self.servers, self.kafka, self.effort = servers, kafka, effort
        self.url, self.redis = redis_server.url, redis_client
        self.redis_process = psutil.Process(redis_server.pid)
        self._producer = Producer({"bootstrap.servers": servers, "max.in.flight": 1})
        self._running = {}

    def name(self):
        return f"bench-{next(self._numbers)}"

    def topic(self):
        self.kafka.create_topic(topic := self.name(), 1)
        return topic

    def send(self, topic, records, number):
        for key, value in islice(records, number):
            while len(self._producer) > 90_000:  # Its queue holds 100,000.
                self._producer.poll(0.005)
            self._producer.produce(topic, value, key)
        self._producer.flush()

    def size(self, topic):
        return sum(self.kafka.ends([topic]).values())

    def stream_nb(self, command, model, *arguments, checkout=None):
        servers = [] if command in ("train", "predict") else ["--kafka", self.servers]
        where = ["--model", model, "--store", self.url, *servers]
        return [*python(checkout), "-m", "stream_nb", command, *map(str, arguments), *where]

    def peer(self, script, *arguments):
        program = PEERS_PYTHON if script == "quix_river" else sys.executable
        return [program, PEERS / f"{script}.py", self.servers, *map(str, arguments)]

    def run(self, command):
        """Run a command to its end, and give the CPU-seconds that it took."""
        before = os.times()
        done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        return sum(os.times()[2:4]) - sum(before[2:4])

    def trained(self, file, spec=None, checkout=None):
        """Give the name of a new model that has learned a file."""
        model = self.name()
        self.run(self.stream_nb("train", model, file, *spec_option(spec), checkout=checkout))
        return model

    @contextmanager
    def running(self, command):
        log = scratch(".log")
        with (
            log.open("wb") as output,
            psutil.Popen(command, env=ENVIRONMENT, stderr=output) as process,
        ):
            self._running[process] = log
            try:
                yield process
            finally:
                del self._running[process]
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def until(self, done):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not done():
            for process, log in self._running.items():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{process.args} stopped or hangs:\n{log.read_text()}")
            time.sleep(0.02)


def python(checkout=None):
    """Give the start of a command that imports this stream_nb, or that of another checkout."""
    return ["env", f"PYTHONPATH={checkout}", sys.executable, "-P"] if checkout else [sys.executable]


def _export_release(folder):
    folder.mkdir(parents=True)
    git = ["git", "archive", RELEASED_COMMIT, "stream_nb"]
    archive = subprocess.check_output(git, cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def spec_option(spec):
    if not spec:
        return []
    path = scratch(".toml")
    path.write_text(tomli_w.dumps(spec))
    return ["--spec", path]


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)
