"""Several members in one group, and partitions that come and go."""

import pytest

from stream_nb.errors import Unavailable
from stream_nb.transport.kafka import CLIENTS
from stream_nb.transport.kafka.cluster import Cluster
from tests.transport.kafka.helpers import Worker, together, until


def test_members_share_partitions_and_hand_them_over(new_topic, fill, learner):
    topic = new_topic(4)
    values = [value for n in range(4) for value in fill(topic, 300, partition=n)]
    store = {}
    first = learner(topic, store)
    first.keep(first.next_batch(max_bytes=1))  # leaves records in its buffer
    second = learner(topic, store)

    def crawl():
        for worker in (first, second):
            worker.keep(worker.poll(max_records=5, max_bytes=1))

    until(lambda: len(first.held) == len(second.held) == 2 and second.values, crawl)
    assert first.held.isdisjoint(second.held)
    first.close()
    until(lambda: len(second.held) == 4, second.step)
    second.drain()
    assert sorted(first.values + second.values) == sorted(values)


def test_a_member_of_either_client_with_no_partition_is_caught_up(
    kafka, client, connect, opened, new_topic, fill, scorer, name
):
    topic = new_topic(1)
    values = fill(topic, 5)
    (other,) = set(CLIENTS) - {client}
    cluster = connect(kafka, other, heartbeat_interval_ms=200)
    workers = scorer(topic), opened(Worker(cluster, topic, name, None))
    until(lambda: all(worker.source.caught_up() for worker in workers), together(*workers))
    assert sorted(len(worker.held) for worker in workers) == [0, 1]
    assert set(workers[0].values + workers[1].values) == set(values)


def test_added_partitions_are_read_from_their_start_before_catching_up(
    kafka, client, connect, opened, new_topic, fill, admin, name
):
    topic = new_topic(1)
    cluster = connect(kafka, client)  # By default, the group learns of them after the source does.
    worker = opened(Worker(cluster, topic, name, None, from_latest=True))
    assert worker.drain() == []
    admin.create_partitions({topic: 3})
    until(lambda: cluster.partitions(topic) == 3)
    values = fill(topic, 5, partition=2)
    assert worker.drain() == values


@pytest.mark.parametrize("stuck", ["outside its group", "with lag"])
def test_a_consumer_that_is_stuck_is_replaced_and_an_idle_one_is_not(
    new_topic, fill, learner, caplog, stuck
):
    topic = new_topic()
    worker = learner(topic, {})
    source = worker.source
    if stuck == "outside its group":
        source._subscribed = True
    else:
        worker.drain()
        source._consumer.fetch = lambda *_: ([], {})
    values, source._patience = fill(topic, 5), 0.5
    until(lambda: "replacing it" in caplog.text, worker.step)
    source._patience = 60
    assert worker.drain() == values

    consumer, source._patience = source._consumer, 0.2
    for _ in range(10):
        worker.step()
    assert source._consumer is consumer


def test_asking_for_a_groups_offsets_outlasts_a_coordinator_that_is_loading(
    cluster, new_topic, name, monkeypatch
):
    """A new broker answers so only by chance, so its first answers are staged."""
    real, answers = Cluster.consumer, ["Not coordinator", "Coordinator load in progress"]

    def consumer(*arguments):
        if answers:
            raise Unavailable(answers.pop())
        return real(*arguments)

    monkeypatch.setattr(Cluster, "consumer", consumer)
    assert cluster.committed([new_topic()], name) == {}
    assert not answers
