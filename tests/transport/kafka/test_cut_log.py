"""An unclean election cuts a log short, and it grows again."""

import json
from contextlib import ExitStack, closing

import pytest
import redis
from confluent_kafka import Producer
from kafka import KafkaAdminClient

from deploy.local import KafkaCluster
from stream_nb.errors import Gap
from stream_nb.transport.kafka import CLIENTS, Kafka
from tests.cli.running import run
from tests.servers import running
from tests.transport.kafka.helpers import PATIENCE_SECONDS, Worker, until

UNCLEAN = {"min.insync.replicas": 1, "unclean.leader.election.enable": "true"}
CUT = "partition 0 was cut back to offset 100 .*--skip-gap goes on from offset 100"


def send(address, topic, era, count, **settings) -> list[bytes]:
    events = [{"text": f"{era}word", "label": era, "n": n} for n in range(count)]
    values = [json.dumps(event).encode() for event in events]
    producer = Producer({"bootstrap.servers": address, "log_level": 0, **settings})
    if settings:
        producer.init_transactions(PATIENCE_SECONDS)
        producer.begin_transaction()
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(PATIENCE_SECONDS) == 0
    if settings:
        producer.commit_transaction(PATIENCE_SECONDS)
    return values


class Story:
    """Each topic gets 100 records, then 100 that only its leader has, and then loses that leader.

    `grown` gets 300 more and `short` 30. `marked` is like `grown`, but its lost records end with a
    transaction's marker. `whole` loses nothing. Readers that are stopped read before the election.
    """

    def __init__(self, cluster: KafkaCluster, redis_url: str, stack: ExitStack) -> None:
        self.address, self.redis_url = cluster.nodes[1].address, redis_url
        self.clusters = {c: stack.enter_context(closing(Kafka(self.address, c))) for c in CLIENTS}
        topics = {"grown": 300, "short": 30, "marked": 300, "whole": 300}
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            replicas = {topic: {"assignments": {0: [3, 2]}} for topic in topics}
            admin.create_topics(replicas, wait_for_metadata=True)
        for topic in topics:
            send(self.address, topic, "kept", 100)
        cluster.nodes[2].stop()
        send(self.address, "grown", "lost", 100)
        send(self.address, "short", "lost", 100)
        send(self.address, "marked", "lost", 100, **{"transactional.id": "marked"})

        self.running, self.stores = {}, {}
        for client, kafka in self.clusters.items():
            assert self.learn(client).exit_code == 0
            for topic in topics:
                self.stores[client, topic] = {}
                with closing(
                    Worker(kafka, topic, f"{client}.{topic}", self.stores[client, topic])
                ) as w:
                    w.drain()
            self.running[client] = stack.enter_context(closing(Worker(kafka, "grown", client, {})))
            assert len(self.running[client].drain()) == 200

        cluster.nodes[3].kill()
        cluster.nodes[2].start()
        self.new = {topic: send(self.address, topic, "new", n) for topic, n in topics.items()}

    def learn(self, client, *options):
        where = "--kafka", self.address, "--client", client, "--store", self.redis_url
        what = "--model", f"cut-{client}", "--topic", "grown", "--text", "text"
        return run("learn", *where, *what, "--exit-when-idle", *options)


@pytest.fixture(scope="module")
def story(tmp_path_factory, redis_url):
    with ExitStack() as stack:
        cluster = stack.enter_context(running(KafkaCluster(tmp_path_factory.mktemp("k"), UNCLEAN)))
        yield Story(cluster, redis_url, stack)


def test_every_reader_stops_at_the_cut_and_can_go_on_from_there(story, opened):
    for client, kafka in story.clusters.items():
        worker = story.running[client]
        with pytest.raises(Gap, match=CUT):
            until(lambda: False, worker.step_through_faults)
        assert len(worker.values) == 200

        for topic in ("grown", "short", "marked"):
            group, store = f"{client}.{topic}", story.stores[client, topic]
            for positions in (store, None) if topic == "grown" else (store,):  # None: a scorer
                with closing(Worker(kafka, topic, group, positions)) as worker:
                    with pytest.raises(Gap, match=CUT):
                        worker.drain()
                    assert worker.values == []
            worker = opened(Worker(kafka, topic, group, store, skip_gap=True))
            assert worker.drain() == story.new[topic]

        whole = opened(Worker(kafka, "whole", f"{client}.whole", story.stores[client, "whole"]))
        assert whole.drain() == story.new["whole"]

        with redis.Redis.from_url(story.redis_url, decode_responses=True) as keys:
            prefix = f"snb:{{cut-{client}}}"
            stopped = story.learn(client)
            assert stopped.exit_code == 1
            assert "was cut back to offset 100" in stopped.output
            assert keys.hgetall(f"{prefix}:offsets") == {"grown:0": "200"}
            assert story.learn(client, "--skip-gap").exit_code == 0
            assert keys.hgetall(f"{prefix}:offsets") == {"grown:0": "400"}
            eras = {"kept": "100", "lost": "100", "new": "300"}
            assert {e: keys.hget(f"{prefix}:counts:text:{e}", f"{e}word") for e in eras} == eras
