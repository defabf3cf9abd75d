"""Every test here runs once for each client, on a real broker."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import pytest
from kafka import KafkaAdminClient

from stream_nb.transport.kafka import CLIENTS, Client, Kafka
from tests.transport.kafka.helpers import Worker, write


@pytest.fixture(params=CLIENTS, ids=str)
def client(request) -> Client:
    return request.param


@pytest.fixture
def opened() -> Iterator[Callable]:
    """Close what is passed to it when the test ends, last first."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def connect(opened, tmp_path) -> Callable[..., Kafka]:
    """`connect(address, client, sasl_username="ann")` passes the settings in a file."""

    def open_cluster(address: str, client: Client, **settings: object) -> Kafka:
        config = tmp_path / "client.properties"
        config.write_text("".join(f"{k.replace('_', '.')}={v}\n" for k, v in settings.items()))
        return opened(Kafka(address, client, config))

    return open_cluster


@pytest.fixture
def cluster(connect, kafka, client) -> Kafka:
    return connect(kafka, client, heartbeat_interval_ms=200, topic_metadata_refresh_interval_ms=500)


@pytest.fixture
def learner(cluster, opened, name) -> Callable[..., Worker]:
    """Start a member of the test's group that keeps its positions in `store`."""
    return lambda topic, store, **options: opened(Worker(cluster, topic, name, store, **options))


@pytest.fixture
def scorer(cluster, opened, name) -> Callable[..., Worker]:
    """Start a member of the test's group that keeps its positions in Kafka."""
    return lambda topic, **options: opened(Worker(cluster, topic, name, None, **options))


@pytest.fixture(scope="session")
def admin(kafka) -> Iterator[KafkaAdminClient]:
    with closing(KafkaAdminClient(bootstrap_servers=kafka)) as client:
        yield client


@pytest.fixture
def fill(kafka) -> Callable[..., list[bytes]]:
    """`fill(topic, 10, partition=2)` writes distinct values with a bare client and returns them."""
    return lambda topic, count, **options: write(kafka, topic, count, **options)
