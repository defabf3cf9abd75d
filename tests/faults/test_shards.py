"""Four shards on a Redis Cluster of three nodes, struck by faults while records flow."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from random import Random
from types import SimpleNamespace

import pytest

from deploy.local import KafkaServer, RedisServer
from tests.faults import catalogue as faults
from tests.faults.redis_group import OPTIONS
from tests.faults.rig import BROKER, ROLES, TRANSACTIONAL_ID, Supervised, lone_broker_version
from tests.store.servers import SLOTS, admin, cluster
from tests.workers.pipeline import Pipeline
from tests.workers.process import Process
from tests.workers.shards import Shard, counted, events, labels, owner
from tests.workers.waiting import repeating

PARTITIONS, LUMP = 2, 40
CLUSTER = *OPTIONS, "--cluster-require-full-coverage", "no"
ROUNDS = [  # one for each shard; a round's faults strike at once
    [faults.kill_a_learner, faults.stall_a_scorer, faults.flush_the_script_cache],
    [faults.stall_a_learner, faults.kill_a_scorer, faults.roll_redis_back],
    [faults.restart_a_learner, faults.stall_a_broker, faults.cut_redis_connections],
    [faults.restart_a_scorer, faults.stall_redis],
]


class ShardRig(Shard, Supervised):
    """Its workers are given one node's address. The test looks at the node that holds it."""

    def __init__(
        self, whole: Pipeline, number: int, broker: KafkaServer, nodes: list[RedisServer]
    ) -> None:
        super().__init__(whole, number, 4, f"tenants-{number}")
        slot = whole.redis.execute_command("CLUSTER KEYSLOT", self.model)
        self.node = nodes[slot * len(nodes) // SLOTS]
        self.use_redis(self.node.url)
        self.store, self.brokers = whole.store, [broker]
        self.redis_group = SimpleNamespace(primary=self.node, save=self.redis.save)
        self.dice, self.victims = Random(number), {}
        self.expect_deaths()

    def is_ready(self, role: str) -> bool:
        return self.victims[role].get("/readyz")[0] == 200

    def _start_victim(self, role: str) -> Process:
        options = ["--transactional"] * (role == "score")
        return self.start(role, *options, settings={TRANSACTIONAL_ID: self.model})


@contextmanager
def flowing(whole: Pipeline) -> Iterator[SimpleNamespace]:
    """The labels have no ids, so only the offsets guard them. Each lump has one bad record."""
    sent = SimpleNamespace(labels=[], events=[], bad=[])

    def send() -> None:
        start, bad = len(sent.labels), b"{torn %d" % len(sent.bad)
        taught, asked = labels(LUMP, start), events(LUMP, start)
        for topic, lump in (whole.labels, taught), (whole.events, asked):
            for number, value in enumerate([*lump, bad]):
                whole.broker.queue(topic, value, partition=number % PARTITIONS)
        sent.labels += taught
        sent.events += asked
        sent.bad.append(bad)

    with repeating(send, pause=0.5):
        yield sent
    whole.broker.flush()


def lose_a_node(shards: list[ShardRig], nodes: list[RedisServer]) -> None:
    """It is the very node whose address the workers were given."""
    lost, *others = nodes
    stopped = [shard for shard in shards if shard.node is lost]
    going = [shard for shard in shards if shard.node is not lost]
    until = shards[0].until

    def configure(option: str, value: object) -> None:
        for node in others:
            admin(node).config_set(f"cluster-{option}", value)
            admin(node).execute_command("CLUSTER", "SETSLOT", 0, "STABLE")  # It then looks again.

    until(lambda: all(shard.is_ready("learn") for shard in shards), "all are learning")
    admin(lost).save()
    lost.kill()
    configure("node-timeout", 1000)
    until(
        lambda: all(int(admin(n).cluster("INFO")["cluster_slots_fail"]) for n in others),
        "the other nodes agree that it has failed",
    )
    configure("node-timeout", 15_000)
    until(lambda: not any(shard.is_ready("learn") for shard in stopped), "its learners wait")
    for shard in going:
        shard.until_learned()
        shard.until_more_is_learned()
    for shard in shards:
        shard.until_more_is_scored()

    configure("require-full-coverage", "yes")  # Redis's default
    until(lambda: not any(shard.is_ready("learn") for shard in going), "every learner waits")
    configure("require-full-coverage", "no")
    lost.start()


@pytest.mark.timeout(900)
def test_shards_stay_exact_and_a_lost_node_stops_only_its_own_learners(own_kafka, tmp_path):
    broker = own_kafka(
        BROKER | {"group.initial.rebalance.delay.ms": 0}, version=lone_broker_version(True)
    )
    with (
        cluster(tmp_path / "redis", 3, *CLUSTER, is_spread=True) as nodes,
        closing(Pipeline(broker.address, nodes[0].url, "desk", tmp_path)) as whole,
    ):
        whole.create_topics(PARTITIONS)
        shards = [ShardRig(whole, number, broker, nodes) for number in (1, 2, 3, 4)]
        assert [nodes.index(shard.node) for shard in shards] == [1, 0, 0, 2]
        with flowing(whole) as sent:
            with ThreadPoolExecutor(len(shards)) as pool:
                for role in ROLES:
                    list(pool.map(ShardRig.start_victim, shards, [role] * len(shards)))
            for shard, some in zip(shards, ROUNDS, strict=True):
                faults.strike(shard, some, lambda f: print(time.strftime("%T"), f.__name__))
            lose_a_node(shards, nodes)

        for shard in shards:
            shard.until_learned()
            shard.until_scored()
            assert shard.counts() == counted(sent.labels, shard.number, 4)
        made = Counter((p["id"], p["model"]) for p in whole.predictions())
        assert made == Counter((e["id"], f"tenants-{owner(e, 4)}") for e in sent.events)
        of_events, of_labels = (
            [letter.value() for letter in whole.broker.read(f"{topic}.dead-letter")]
            for topic in (whole.events, whole.labels)
        )
        assert sorted(of_events) == sorted(sent.bad)
        assert set(of_labels) == set(sent.bad)  # A learner that is struck may repeat one.
        assert {letter["model"] for letter in whole.refusals(whole.labels)} == {"tenants-1"}
        assert "Traceback" not in "".join(process.log for process in whole.processes)
