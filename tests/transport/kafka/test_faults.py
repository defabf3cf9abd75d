"""Brokers that compact, are slow to rebalance, restart or are not there, and frozen members."""

import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

import pytest
from confluent_kafka import Producer
from kafka import KafkaAdminClient
from kafka.net.inet import KafkaNetSocket
from kafka.record import MemoryRecords

from deploy.local import KafkaServer
from stream_nb.errors import Unavailable
from stream_nb.transport.kafka import CLIENTS, Client, Kafka
from stream_nb.transport.kafka.adapter import Partition, Watermark
from stream_nb.transport.kafka.confluent import Confluent
from stream_nb.transport.kafka.settings import Settings
from tests.faults.proxy import Proxy
from tests.servers import frozen, running
from tests.transport.kafka.helpers import PATIENCE_SECONDS, Worker, together, until, write
from tests.transport.kafka.test_transactions import Copier, committed

pytestmark = pytest.mark.server

QUICK = {
    "heartbeat_interval_ms": 200,
    "topic_metadata_refresh_interval_ms": 500,
    "session_timeout_ms": 4000,
    "request_timeout_ms": 2500,
    "delivery_timeout_ms": 3000,
}

MEMBER = """
import sys
from stream_nb.transport.kafka import Client, Kafka

address, client, topic, group = sys.argv[1:]
source = Kafka(address, Client(client)).source([topic], group)
while True:
    batch = source.poll(max_records=10, max_bytes=10_000, timeout=0.1)
    for record in batch.records:
        print(record.value.decode(), flush=True)
    source.commit(batch.end)
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """A broker with Kafka's default delay before a group's first rebalance. It compacts at once."""
    properties = {"group.initial.rebalance.delay.ms": 3000, "log.cleaner.backoff.ms": 50}
    with running(KafkaServer(tmp_path_factory.mktemp("kafka"), None, properties)) as server:
        yield server


@pytest.fixture
def refusing():
    """An address that refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
def clusters(broker, connect, name) -> dict[str, Kafka]:
    """A topic for each client, and that client. They wait out each fault side by side."""
    clusters = {f"{name}-{client}": connect(broker.address, client, **QUICK) for client in CLIENTS}
    for topic, cluster in clusters.items():
        cluster.create_topic(topic, 1)
    return clusters


def test_a_leader_that_does_not_answer_is_not_taken_for_an_empty_partition(own_kafka, name, opened):
    broker = own_kafka()  # It wakes up fenced, which a later test must not meet.
    write(broker.address, name, 3)
    admin = opened(Confluent(Settings.load(broker.address, None)).admin(broker.address))
    asked = [Partition(name, 0)], Watermark.END
    assert list(admin.offsets(*asked).values()) == [3]
    with frozen(broker), pytest.raises(Unavailable):
        admin.offsets(*asked)


def test_a_consumer_that_is_closing_takes_no_assignment(kafka, new_topic, name, opened):
    adapter = Confluent(Settings.load(kafka, None))
    admin, consumer = opened(adapter.admin(kafka)), adapter.consumer(kafka, name)
    consumer.subscribe([new_topic()])

    def is_assigned():
        with suppress(Unavailable):  # The group's coordinator may still be loading.
            return admin.assigned(name)

    until(is_assigned)
    time.sleep(0.2)  # The broker tells the consumer just after.
    consumer.close()
    assert consumer.assignment is None


def test_a_join_that_ends_between_polls_is_kept(broker, clusters, opened):
    workers = {topic: opened(Worker(c, topic, topic, {})) for topic, c in clusters.items()}
    expected = {topic: write(broker.address, topic, 3) for topic in clusters}

    def poll_without_waiting_then_work():
        for worker in workers.values():
            worker.keep(worker.source.poll(max_records=10, max_bytes=10_000, timeout=0))
        time.sleep(0.3)

    def done():
        return {topic: worker.values for topic, worker in workers.items()} == expected

    until(done, poll_without_waiting_then_work)

    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        admin.create_partitions(dict.fromkeys(clusters, 2))
    for topic, cluster in clusters.items():
        until(lambda: cluster.partitions(topic) == 2)  # noqa: B023
        expected[topic] += write(broker.address, topic, 3, partition=1)
    until(done, poll_without_waiting_then_work)


def test_a_transaction_marker_emptied_by_compaction_is_passed(broker, connect, name):
    eager = {"segment.ms": "1", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0"}
    topic = {"num_partitions": 1, "configs": {"cleanup.policy": "compact", **eager}}
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        admin.create_topics({name: topic}, wait_for_metadata=True)

    def begin():
        producer = Producer({"bootstrap.servers": broker.address, "transactional.id": name})
        producer.init_transactions(PATIENCE_SECONDS)
        producer.begin_transaction()
        return producer

    def send(producer, key, value):
        producer.produce(name, value, key)
        assert producer.flush(PATIENCE_SECONDS) == 0

    def a_marker_is_empty():
        for segment in (broker.directory / "data" / f"{name}-0").glob("*.log"):
            with suppress(FileNotFoundError):
                batches = iter(MemoryRecords(segment.read_bytes()).next_batch, None)
                if any(batch.is_control_batch and not list(batch) for batch in batches):
                    return True
        return False

    send(begin(), b"first", b"aborted")
    begin()  # The producer's next life aborts what it left open.
    plain = Producer({"bootstrap.servers": broker.address, "linger.ms": 20})
    send(plain, b"second", b"kept")
    until(a_marker_is_empty, lambda: send(plain, b"tombstone", None))
    for client in CLIENTS:
        values = [record.value for record in connect(broker.address, client).read(name)]
        assert list(filter(None, values)) == [b"kept"]


def test_everything_goes_on_after_the_broker_crashes(broker, clusters, opened):
    sinks = {topic: opened(cluster.sink()) for topic, cluster in clusters.items()}
    workers = [opened(Worker(c, topic, topic, {})) for topic, c in clusters.items()]
    leavers = [Worker(c, topic, f"{topic}-leaver", None) for topic, c in clusters.items()]

    def deliver(topic, value):
        sinks[topic].send(topic, None, value, ())
        sinks[topic].flush()

    def fail_to_deliver(topic):
        with pytest.raises(Unavailable, match=broker.address):
            deliver(topic, b"lost")

    def report_the_outage(worker):
        with pytest.raises(Unavailable, match=broker.address):
            until(lambda: False, worker.step)

    for topic in clusters:
        deliver(topic, b"before")
    everyone = workers + leavers
    until(lambda: all(worker.values for worker in everyone), together(*everyone))

    broker.kill()
    try:
        with ThreadPoolExecutor(6) as pool:
            outcomes = [pool.submit(fail_to_deliver, topic) for topic in clusters]
            outcomes += [pool.submit(report_the_outage, worker) for worker in workers]
            outcomes += [pool.submit(leaver.close) for leaver in leavers]
        for outcome in outcomes:
            outcome.result()
    finally:
        broker.start()

    def recovered():
        with suppress(Unavailable):
            for topic in clusters.keys() - delivered:
                deliver(topic, b"after")
                delivered.add(topic)
        for worker in workers:
            worker.step_through_faults()
        return all(worker.values[-1] == b"after" for worker in workers)

    delivered = set()
    until(recovered)
    for worker, (topic, cluster) in zip(workers, clusters.items(), strict=True):
        worker.drain()
        assert worker.values == [record.value for record in cluster.read(topic)]
        assert b"lost" not in worker.values


def test_a_frozen_broker_holds_no_call_for_long(broker, connect, opened, name):
    hasty = {
        "request_timeout_ms": 1000,
        "delivery_timeout_ms": 1500,
        "transaction_timeout_ms": 60000,
    }
    clusters = {f"{name}-{client}": connect(broker.address, client, **hasty) for client in CLIENTS}
    workers, sent = [], {}
    for topic, cluster in clusters.items():
        cluster.create_topic(topic)
        cluster.create_topic(f"{topic}-out")
        sent[topic] = write(broker.address, topic, 3)
        workers.append(worker := opened(Copier(cluster, topic, f"{topic}-out", topic)))
        until(worker.poll)
        worker.sink.flush()
        worker.source._confirm_topics = lambda: None  # It would be the first to give up.

    with ThreadPoolExecutor() as pool, frozen(broker):
        commits = [pool.submit(worker.commit) for worker in workers]
        wait(commits, timeout=30)
        failures = [commit.done() and commit.exception() for commit in commits]
    assert [isinstance(failure, Unavailable) for failure in failures] == [True, True]
    for worker, (topic, cluster) in zip(workers, clusters.items(), strict=True):
        worker.drain()
        assert committed(cluster, f"{topic}-out") == sorted(sent[topic])


def test_a_member_frozen_past_its_session_rejoins(
    kafka, client, new_topic, fill, scorer, name, monkeypatch, tmp_path
):
    topic = new_topic()
    output = tmp_path / "output"
    monkeypatch.setenv("STREAM_NB_KAFKA__HEARTBEAT_INTERVAL_MS", "200")
    monkeypatch.setenv("STREAM_NB_KAFKA__SESSION_TIMEOUT_MS", "1500")
    command = [sys.executable, "-c", MEMBER, kafka, client, topic, name]
    with output.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as member:
        try:
            (before,) = fill(topic, 1)
            until(lambda: before in output.read_bytes())
            member.send_signal(signal.SIGSTOP)
            (during,) = fill(topic, 1)
            stand_in = scorer(topic)
            assert during in stand_in.drain()
            stand_in.close()
            member.send_signal(signal.SIGCONT)
            (after,) = fill(topic, 1)
            until(lambda: after in output.read_bytes())
        finally:
            member.kill()
    assert set(output.read_bytes().split()) <= {before, during, after}, "a client wrote to stderr"


def test_a_silent_broker_among_those_given_is_passed_over(kafka, client, opened, new_topic):
    topic = new_topic()
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(10) as pool:
        addresses = f"127.0.0.1:{silent.getsockname()[1]},{kafka}"
        clusters = [opened(Kafka(addresses, client)) for _ in range(10)]  # Each picks at random.
        assert set(pool.map(lambda cluster: cluster.partitions(topic), clusters)) == {1}


def test_brokers_once_found_are_reached_without_the_address_given(
    kafka, client, connect, opened, new_topic
):
    topic = new_topic()
    with closing(Proxy(lambda: int(kafka.rpartition(":")[2]))) as proxy:
        cluster = connect(proxy.address, client)
        assert cluster.partitions(topic) == 1
    sink = opened(cluster.sink())
    sink.send(topic, None, b"after", ())
    sink.flush()
    assert [record.value for record in cluster.read(topic)] == [b"after"]


def test_refused_sockets_do_not_wait_for_the_garbage_collector(refusing, opened, monkeypatch):
    made, make = [], KafkaNetSocket.socket

    def make_and_keep(*arguments):
        made.append(make(*arguments))
        return made[-1]

    monkeypatch.setattr(KafkaNetSocket, "socket", make_and_keep)
    with pytest.raises(Unavailable):
        opened(Kafka(refusing, Client.KAFKA_PYTHON)).partitions("labels")
    assert made
    until(lambda: all(each.fileno() == -1 for each in made))


def test_an_unreachable_server_is_named_in_one_line(refusing, opened, capfd):
    def complaint(case):
        address, client = case
        with pytest.raises(Unavailable) as raised:
            opened(Kafka(address, client)).sink()
        return str(raised.value)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        addresses = [refusing, f"127.0.0.1:{silent.getsockname()[1]}"]
        cases = [(address, client) for address in addresses for client in CLIENTS]
        with ThreadPoolExecutor(len(cases)) as pool:
            complaints = list(pool.map(complaint, cases))
    for (address, _), message in zip(cases, complaints, strict=True):
        assert message.startswith(f"Kafka at {address} is unavailable")
        assert "\n" not in message
    assert capfd.readouterr().err == ""


def test_the_brokers_are_asked_for_along_with_a_topic(kafka, connect, name, monkeypatch):
    """That makes librdkafka abort the process, if the last broker is just then shutting down."""
    cluster = connect(kafka, Client("confluent"))
    assert cluster.partitions(name) == 0
    monkeypatch.setattr("confluent_kafka.admin.AdminClient.describe_cluster", None)
    cluster.sink().close()
    assert cluster.partitions(name) == 0
