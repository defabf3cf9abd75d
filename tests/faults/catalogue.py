"""The faults from which workers must recover unaided. Each strikes while traffic flows.

A fault returns as soon as the servers are back, so the next one may strike during the recovery.
"""

import random
from collections.abc import Callable

from tests.faults.rig import ROLES, Rig

Fault = Callable[[Rig], None]


def kill_a_learner(rig: Rig) -> None:
    rig.victims["learn"].kill()
    rig.start_victims("learn")


def kill_a_scorer(rig: Rig) -> None:
    rig.victims["score"].kill()
    rig.start_victims("score")


def freeze_a_learner(rig: Rig) -> None:
    """Its write reaches Redis only after the other learner has learned the same records."""
    write = rig.proxy.delay_a_write()
    rig.until(write.sprung.is_set, "a write is on its way")
    rig.victims["learn"].freeze()
    rig.until_learned()
    write.release.set()
    rig.until(write.answered.is_set, "Redis answers the late write")
    rig.victims["learn"].thaw()


def restart_in_turn(rig: Rig) -> None:
    for role in ROLES:
        assert rig.victims[role].terminate() == 0, rig.victims[role].log
        rig.start_victims(role)


def add_partitions(rig: Rig) -> None:
    for topic in (rig.labels, rig.events):
        rig.broker.add_partition(topic)
    rig.traffic.partitions += 1
    rig.traffic.top_up(rig.traffic.sent + 1)


def restart_kafka(rig: Rig) -> None:
    rig.kafka.stop()
    _start_kafka(rig)


def kill_kafka(rig: Rig) -> None:
    rig.kafka.kill()
    _start_kafka(rig)


def lose_the_answer_to_a_write(rig: Rig) -> None:
    rig.until(rig.proxy.lose_an_answer().sprung.is_set, "a write is applied and its answer lost")


def flush_the_script_cache(rig: Rig) -> None:
    rig.redis.script_flush()


def restart_redis(rig: Rig) -> None:
    """While it is away, scorers go on from their replicas and report their age."""
    rig.redis.config_set("save", "3600 1")  # which also saves on shutdown
    rig.redis_group.primary.stop()
    scorer = rig.witnesses["score"]
    rig.until(lambda: scorer.metric("stream_nb_replica_age_seconds") > 1, "the replica ages")
    rig.until_more_is_scored()
    scorer.says("scoring from a replica")
    rig.until(lambda: rig.witnesses["learn"].get("/readyz")[0] == 503, "learners are not ready")
    rig.redis_group.primary.start()


def roll_redis_back(rig: Rig) -> None:
    rig.redis_group.save()
    rig.until_more_is_learned()
    rig.redis_group.primary.kill()
    rig.redis_group.primary.start()


def roll_redis_back_while_idle(rig: Rig) -> None:
    """No new record comes to make the learners look."""
    rig.redis_group.save()
    rig.until_more_is_learned()
    rig.traffic.pause()
    rig.until_learned()
    rig.redis_group.primary.kill()
    rig.redis_group.primary.start()
    rig.until_learned()
    rig.traffic.resume()


def fill_redis(rig: Rig) -> None:
    """Nothing is written in part, the offsets hold, and scorers go on."""
    learner = rig.witnesses["learn"]
    rig.redis.config_set("maxmemory", 1)
    before, retries = (rig.offsets(), rig.counts()), learner.metric("stream_nb_retries_total")
    rig.until(lambda: learner.metric("stream_nb_retries_total") > retries, "a write is refused")
    learner.says("is full")
    rig.until_more_is_scored()
    assert (rig.offsets(), rig.counts()) == before, "a full Redis took a write"
    rig.redis.config_set("maxmemory", 0)


def fail_redis_over(rig: Rig) -> None:
    rig.redis_group.fail_over()
    rig.use_redis(rig.redis_group.primary.url)


def _start_kafka(rig: Rig) -> None:
    rig.kafka.start()
    rig.broker.reconnect()
    for topic in (rig.labels, rig.events):
        rig.broker.until_partitions(topic, rig.traffic.partitions)
    rig.until(lambda: rig.broker.shares(rig.groups["score"]), "the groups are loaded")


# How often each is drawn. The slow ones are rare, so that a long run has time for many.
WEIGHTS: dict[Fault, int] = {
    kill_a_learner: 8,
    kill_a_scorer: 8,
    freeze_a_learner: 3,
    restart_in_turn: 4,
    add_partitions: 2,
    restart_kafka: 1,
    kill_kafka: 1,
    lose_the_answer_to_a_write: 6,
    flush_the_script_cache: 4,
    restart_redis: 4,
    roll_redis_back: 6,
    roll_redis_back_while_idle: 2,
    fill_redis: 4,
    fail_redis_over: 3,
}


def plan(seed: int, length: int = len(WEIGHTS)) -> list[Fault]:
    """Draw faults in a random order. If there is room, each is among them."""
    dice, faults = random.Random(seed), list(WEIGHTS)
    faults += dice.choices(faults, list(WEIGHTS.values()), k=max(length - len(faults), 0))
    return dice.sample(faults, length)
