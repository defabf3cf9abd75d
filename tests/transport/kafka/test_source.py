"""Positions: where reading starts, and what each batch says about them."""

import gc
import logging
import time
from types import SimpleNamespace

import pytest
from confluent_kafka import Producer, Uuid
from kafka import KafkaProducer, TopicPartition
from kafka.consumer.fetcher import Fetcher

from stream_nb.errors import Unavailable
from stream_nb.transport.kafka import Client
from tests.transport.kafka.helpers import PATIENCE_SECONDS, until


def group_offsets(admin, group) -> dict[str, int]:
    offsets = admin.list_group_offsets(group)[group]
    return {f"{p.topic}:{p.partition}": found.offset for p, found in offsets.items()}


def test_a_learner_resumes_from_the_store_and_not_the_group(new_topic, fill, learner, admin, name):
    topic = new_topic(3)
    first, second = fill(topic, 10), fill(topic, 5, partition=1)
    store = {}
    worker = learner(topic, store)
    assert not worker.source.caught_up()
    batch = worker.next_batch()
    assert batch.start == {f"{topic}:{n}": None for n in range(3)}
    worker.keep(batch)
    worker.drain()
    assert sorted(worker.values) == sorted(first + second)
    assert store == worker.source.ends() == {f"{topic}:0": 10, f"{topic}:1": 5}
    worker.close()
    assert group_offsets(admin, name) == store

    worker = learner(topic, {f"{topic}:0": 7})
    assert sorted(worker.drain()) == sorted(first[7:] + second)
    assert worker.conflicts == 0


def test_batches_keep_to_their_limits_and_chain(new_topic, fill, learner):
    topic = new_topic()
    values = fill(topic, 20, size=100)
    worker = learner(topic, {})
    position = None
    for limits, most in [({"max_records": 3}, 3), ({"max_bytes": 250}, 2), ({"max_bytes": 1}, 1)]:
        batch = worker.next_batch(**limits)
        assert 1 <= len(batch.records) <= most
        assert batch.start == {f"{topic}:0": position}
        position = (position or 0) + len(batch.records)
        assert batch.end == {f"{topic}:0": position}
        assert worker.source.lag() == 20 - position
        assert not worker.source.caught_up()
        worker.keep(batch)
    worker.drain()
    assert worker.values == values

    late = fill(topic, 1)
    assert not worker.source.caught_up()
    assert worker.drain() == late


def test_rewind_delivers_nothing_until_the_store_answers(new_topic, fill, learner):
    topic = new_topic()
    values = fill(topic, 10)
    worker = learner(topic, {f"{topic}:0": 2})
    assert worker.next_batch(max_bytes=1).records[0].offset == 2

    worker.source.rewind()
    worker.store_away = True
    for _ in range(3):
        with pytest.raises(Unavailable, match="store is away"):
            worker.poll()
    assert not worker.source.caught_up()
    worker.store_away = False
    worker.store[f"{topic}:0"] = 1
    assert worker.drain() == values[1:]


def test_a_scorer_resumes_from_what_it_committed(new_topic, fill, scorer):
    topic = new_topic()
    values = fill(topic, 10)
    worker = scorer(topic)
    worker.keep(worker.next_batch(max_bytes=1))
    worker.next_batch()
    worker.source.rewind()
    worker.keep(worker.next_batch(max_bytes=1))
    worker.close()
    assert worker.values == values[:2]
    assert scorer(topic).drain() == values[2:]


def test_commit_ignores_stale_and_foreign_positions(new_topic, fill, scorer, admin, name):
    topic = new_topic()
    fill(topic, 10)
    worker = scorer(topic)
    worker.drain()
    worker.source.rewind()
    worker.source.commit({f"{topic}:0": 3})
    worker.drain()
    worker.source.commit({f"{topic}:0": 4, f"{topic}:1": 4, "other:0": None})
    worker.close()
    assert group_offsets(admin, name) == {f"{topic}:0": 10}


def test_from_latest_applies_only_to_a_new_group(new_topic, fill, scorer):
    topic = new_topic(2)
    fill(topic, 5)
    worker = scorer(topic, from_latest=True)
    assert worker.drain() == []
    worker.close()
    missed = fill(topic, 2)
    assert scorer(topic, from_latest=True).drain() == missed


def test_every_codec_is_read(new_topic, fill, learner):
    topic = new_topic()
    codecs = ("none", "gzip", "snappy", "lz4", "zstd")
    values = [v for codec in codecs for v in fill(topic, 20, size=500, compression_type=codec)]
    assert learner(topic, {}).drain() == values


def test_a_header_name_that_is_not_utf8_stops_nothing(kafka, new_topic, learner):
    class BadName(str):
        def encode(self, *_):
            return b"\xff\xfe"

    topic = new_topic()
    with KafkaProducer(bootstrap_servers=kafka, linger_ms=1000) as producer:
        for _ in range(100):
            producer.send(topic, b"odd", headers=[(BadName("ab"), b"1")])
            producer.send(topic, b"plain")
    assert learner(topic, {}).drain() == [b"odd", b"plain"] * 100


def test_only_committed_records_are_read_and_positions_pass_the_rest(
    kafka, new_topic, learner, cluster, name
):
    topic = new_topic()
    producer = Producer({"bootstrap.servers": kafka, "transactional.id": name})
    producer.init_transactions(PATIENCE_SECONDS)

    def begin(value):
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush()

    begin(b"kept")
    producer.commit_transaction()
    begin(b"aborted")
    producer.abort_transaction()
    begin(b"open")
    until(lambda: cluster.ends([topic]) == {f"{topic}:0": 4})
    worker = learner(topic, {})
    assert worker.drain() == [b"kept"]
    assert worker.store == {f"{topic}:0": 4}

    producer.abort_transaction()
    until(lambda: cluster.ends([topic]) == {f"{topic}:0": 6})
    assert worker.drain() == []
    assert worker.store == {f"{topic}:0": 6}
    assert [record.value for record in cluster.read(topic)] == [b"kept"]


def test_a_missing_topic_is_waited_for_and_not_created(cluster, new_topic, fill, learner, caplog):
    present = new_topic()
    missing = f"{present}-missing"
    early = fill(present, 2)
    worker = learner([present, missing], {})
    until(lambda: worker.values == early, worker.step)
    assert not worker.source.caught_up()
    assert cluster.partitions(missing) == 0

    cluster.create_topic(missing, 2)
    late = fill(missing, 3, partition=1)
    assert worker.drain() == late
    assert set(worker.source.topic_ids()) == {present, missing}
    warnings = [r.getMessage() for r in caplog.records if r.name.startswith("stream_nb.transport")]
    assert warnings == [f"Topic {missing} does not exist; waiting for it"]


def test_a_new_learner_starts_at_the_oldest_record_left(new_topic, fill, learner, admin, caplog):
    topic = new_topic()
    values = fill(topic, 10)
    admin.delete_records({TopicPartition(topic, 0): 6})
    with caplog.at_level(logging.WARNING):
        assert learner(topic, {}).drain() == values[6:]
    assert "--skip-gap" not in caplog.text


@pytest.mark.parametrize("client", [Client.KAFKA_PYTHON], ids=str)
def test_records_that_arrive_at_the_worst_moment_are_not_slept_on(
    new_topic, fill, cluster, monkeypatch
):
    send, naps = Fetcher.send_fetches, []

    def lose_the_race(fetcher):
        requests = send(fetcher)
        until(lambda: all(request.is_done for request in requests))
        if fetcher._completed_fetches:
            send(fetcher)  # This forgets the requests that are done.
            naps.clear()  # Those so far were waits for the broker.

    topic = new_topic()
    values = fill(topic, 10)
    monkeypatch.setattr(Fetcher, "send_fetches", lose_the_race)
    clock = SimpleNamespace(sleep=naps.append, monotonic=time.monotonic)
    monkeypatch.setattr("kafka.consumer.group.time", clock)
    assert (next(cluster.read(topic)).value, naps) == (values[0], [])


def test_describing_a_topic_leaks_no_ids(connect, kafka, new_topic):
    def ids_alive():
        return sum(type(each) is Uuid for each in gc.get_objects())

    topic, cluster = new_topic(), connect(kafka, Client.CONFLUENT)
    before = ids_alive()
    assert {cluster.partitions(topic) for _ in range(50)} == {1}
    assert ids_alive() - before < 25
