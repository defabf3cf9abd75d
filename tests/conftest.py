"""Fixtures for every test: real servers, unique names and the public data sets."""

import itertools
import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from kafka import KafkaAdminClient

from deploy.local import KafkaServer, RedisServer, ports
from tests import containers
from tests.servers import running

CHECKOUT = Path(__file__).parents[1]
SERVER_FIXTURES = {"kafka", "own_kafka", "redis_url", "own_redis", "shared_server", "apicurio"}
# Given one of these, a fixture fetches its server only as the test runs.
SERVER_PARAMETERS = {"redis", "cluster", "keys", "imported"}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure() -> None:
    """Keep a developer's own settings, which may name real servers, away from the tests."""
    for variable in list(os.environ):
        if variable.startswith("STREAM_NB_") and variable != "STREAM_NB_DATA":
            del os.environ[variable]
    # A port is bound seconds after it is chosen, so parallel processes must not choose alike.
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        count = int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
        ports.CANDIDATES = ports.CANDIDATES[int(worker.removeprefix("gw")) % count :: count]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """Mark the tests that ask for a server. One that starts its own says so itself."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names_one = any(isinstance(p, str) and p in SERVER_PARAMETERS for p in parameters)
        if names_one or not SERVER_FIXTURES.isdisjoint(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.server)


@pytest.fixture(autouse=True)
def _no_log_handler_outlives_its_stream() -> Iterator[None]:
    """A command that runs in this process logs to a stream that is closed when it returns."""
    yield
    root = logging.getLogger()
    root.handlers = [h for h in root.handlers if type(h) is not logging.StreamHandler]


@pytest.fixture(scope="session")
def kafka(tmp_path_factory) -> Iterator[str]:
    """The bootstrap address of a broker that tests share."""
    if containers.engine_answers():
        with containers.kafka() as address:
            yield address
    else:
        patient = {"broker.session.timeout.ms": 120_000}  # A busy machine must not get it fenced.
        with running(KafkaServer(tmp_path_factory.mktemp("kafka"), None, patient)) as server:
            yield server.address


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory) -> Iterator[str]:
    """The URL of a Redis that tests share, each under its own model `name`."""
    if containers.engine_answers():
        with containers.redis() as url:
            yield url
    else:
        with running(RedisServer(tmp_path_factory.mktemp("redis"))) as server:
            yield server.url


@pytest.fixture
def name() -> str:
    """A name for a model, topic or group that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def new_topic(kafka, name) -> Callable[..., str]:
    """Create a topic on the shared broker: `new_topic(4, cleanup_policy="compact")`."""
    numbers = itertools.count()

    def create(partitions: int = 1, **topic_config: object) -> str:
        topic = f"{name}-{next(numbers)}"
        configs = {key.replace("_", "."): str(value) for key, value in topic_config.items()}
        options = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
        with closing(KafkaAdminClient(bootstrap_servers=kafka)) as admin:
            admin.create_topics({topic: options}, wait_for_metadata=True)
        return topic

    return create


@pytest.fixture
def own_kafka(tmp_path_factory) -> Iterator[Callable[..., KafkaServer]]:
    """Start a broker that the test may break: `own_kafka(properties, port=None, version=...)`."""
    with ExitStack() as servers:

        def start(properties=None, *, port=None, **options) -> KafkaServer:
            server = KafkaServer(tmp_path_factory.mktemp("kafka"), port, properties, **options)
            return servers.enter_context(running(server))

        yield start


@pytest.fixture
def own_redis(tmp_path_factory) -> Iterator[Callable[..., RedisServer]]:
    """Start a Redis that the test may break: `own_redis(options, port=None, program=...)`."""
    with ExitStack() as servers:

        def start(options=(), *, port=None, program="redis-server") -> RedisServer:
            server = RedisServer(tmp_path_factory.mktemp("redis"), port, options, program)
            return servers.enter_context(running(server))

        yield start


@pytest.fixture
def fork(tmp_path) -> Iterator[Callable]:
    """Run a command with its imports done already: `fork("serve", ..., VARIABLE="value")`."""
    from tests.workers.process import Process

    started: list[Process] = []

    def start(*arguments: object, **variables: str) -> Process:
        log = tmp_path / f"{arguments[0]}-{len(started)}.log"
        started.append(Process(list(map(str, arguments)), os.environ | variables, log))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture(scope="session")
def dataset() -> Callable[[str], Path]:
    """Find a data set, or skip: `dataset("sms.train")`, `dataset("raw/spam.csv")`."""
    directory = Path(os.environ.get("STREAM_NB_DATA") or CHECKOUT.parent / "shared" / "data")

    def find(name: str) -> Path:
        for path in (directory / f"{name}.jsonl.gz", directory / name):
            if path.exists():
                return path.absolute()
        pytest.skip(f"The data set {name} is not in {directory}; set STREAM_NB_DATA.")

    return find
