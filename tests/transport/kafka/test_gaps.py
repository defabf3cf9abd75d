"""Records that are gone before they were read."""

import pytest
from kafka import TopicPartition

from stream_nb.errors import Gap
from tests.transport.kafka.helpers import Worker, until


@pytest.fixture
def recreate(admin, cluster):
    def delete_and_create(topic):
        admin.delete_topics([topic])
        until(lambda: cluster.partitions(topic) == 0)
        cluster.create_topic(topic, 1)

    return delete_and_create


def test_records_lost_to_retention_are_counted(new_topic, fill, learner, admin, caplog):
    topic = new_topic(2)
    values = fill(topic, 10, partition=1)
    admin.delete_records({TopicPartition(topic, 1): 7})
    store = {f"{topic}:1": 3}
    message = f"{topic}, partition 1: 4 records were lost.*--skip-gap goes on from the oldest"
    worker = learner(topic, store)
    for _ in range(2):
        with pytest.raises(Gap, match=message):
            worker.drain()
    worker.close()
    assert worker.values == []

    worker = learner(topic, store, skip_gap=True)
    assert worker.drain() == values[7:]
    assert worker.conflicts == 0
    assert caplog.text.count("4 records were lost") == 1


def test_retention_that_overtakes_a_running_source_is_a_gap(
    kafka, client, connect, opened, new_topic, fill, admin, name
):
    topic = new_topic()
    fill(topic, 200, size=1000, batch_num_messages=1)
    prefetch = {"queued_min_messages": 1} if client == "confluent" else {}
    cluster = connect(kafka, client, max_partition_fetch_bytes=1000, **prefetch)
    worker = opened(Worker(cluster, topic, name, None))
    worker.keep(worker.next_batch(max_records=1))
    admin.delete_records({TopicPartition(topic, 0): 190})
    with pytest.raises(Gap) as raised:
        worker.drain()
    assert f" {190 - len(worker.values)} records were lost" in str(raised.value)


def test_a_position_past_the_end_is_a_gap(new_topic, learner):
    topic = new_topic()
    store = {f"{topic}:0": 50}
    worker = learner(topic, store)
    with pytest.raises(Gap, match=f"{topic}, partition 0 .* recreated"):
        worker.drain()
    worker.close()

    learner(topic, store, skip_gap=True).drain()
    assert store == {f"{topic}:0": 0}


def test_a_recreated_topic_is_a_gap_even_if_the_position_fits(new_topic, fill, scorer, recreate):
    topic = new_topic()
    fill(topic, 3)
    worker = scorer(topic)
    worker.drain()
    recreate(topic)
    fill(topic, 3)
    with pytest.raises(Gap, match=f"{topic} was deleted and recreated.*--skip-gap"):
        worker.drain()


def test_skip_gap_reads_a_recreated_topic_once(new_topic, fill, learner, recreate, caplog):
    topic = new_topic()
    fill(topic, 3)
    worker = learner(topic, {}, skip_gap=True)
    worker.drain()
    old_ids = worker.source.topic_ids()
    recreate(topic)
    values = fill(topic, 3)

    jump = worker.next_batch()
    assert (jump.start, jump.end) == ({f"{topic}:0": 3}, {f"{topic}:0": 0})
    worker.source.rewind()  # as if the write had failed
    assert worker.drain() == values
    worker.source.rewind()
    assert worker.drain() == []
    assert worker.source.topic_ids() != old_ids
    assert "was deleted and recreated" in caplog.text
