"""The faults from which workers must recover unaided. Each strikes while traffic flows.

Each part of the system has a lane. The faults of one lane come in turn, and the lanes run at once.
A fault returns as soon as its part is back, so the next one may strike during the recovery.
"""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from os import kill
from signal import SIGCONT, SIGSTOP
from threading import Event

from tests.faults.rig import CANDIDATE, MODEL, Rig

Fault = Callable[[Rig], None]

LONGEST_STALL = 1.5  # seconds


def kill_a_learner(rig: Rig) -> None:
    rig.at_work("learn").kill()
    rig.start_victim("learn")


def restart_a_learner(rig: Rig) -> None:
    _restart(rig, "learn")


def stall_a_learner(rig: Rig) -> None:
    _stall(rig, rig.at_work("learn").pid)


def freeze_a_learner(rig: Rig) -> None:
    """Its write reaches Redis only after the other learner has learned the same records."""
    write = rig.proxy.delay_a_write()
    rig.until(write.sprung.is_set, "a write is on its way")
    with _frozen(rig.victims["learn"].pid):
        rig.until_learned()
        write.release.set()
        rig.until(write.answered.is_set, "Redis answers the late write")


def lose_the_answer_to_a_write(rig: Rig) -> None:
    rig.until(rig.proxy.lose_an_answer().sprung.is_set, "a write is applied and its answer lost")


def kill_a_scorer(rig: Rig) -> None:
    rig.at_work("score").kill()
    rig.start_victim("score")


def restart_a_scorer(rig: Rig) -> None:
    _restart(rig, "score")


def stall_a_scorer(rig: Rig) -> None:
    _stall(rig, rig.at_work("score").pid)


def freeze_a_scorer(rig: Rig) -> None:
    """It wakes with predictions to commit, after the other scorer has taken its partitions."""
    with _frozen(rig.at_work("score").pid):
        rig.until_more_is_scored()


def restart_a_broker(rig: Rig) -> None:
    rig.dice.choice(rig.brokers).stop()
    _start_brokers(rig)


def kill_a_broker(rig: Rig) -> None:
    rig.dice.choice(rig.brokers).kill()
    _start_brokers(rig)


def stall_a_broker(rig: Rig) -> None:
    _stall(rig, rig.dice.choice(rig.brokers).pid)


def add_partitions(rig: Rig) -> None:
    for topic in (rig.labels, rig.events):
        rig.broker.add_partition(topic)
    rig.traffic.partitions += 1


def flush_the_script_cache(rig: Rig) -> None:
    rig.redis.script_flush()


def cut_redis_connections(rig: Rig) -> None:
    rig.redis.client_kill_filter(_type="normal")


def stall_redis(rig: Rig) -> None:
    _stall(rig, rig.redis_group.primary.pid)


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
    with rig.merging:  # A merge moves counts even when Redis is full, as it is meant to.
        rig.until(lambda: not rig.table("meta").get("transfer"), "no merge is under way")
        rig.redis.config_set("maxmemory", 1)
        before, retries = (rig.offsets(), rig.counts()), learner.metric("stream_nb_retries_total")
        rig.until(lambda: learner.metric("stream_nb_retries_total") > retries, "a write is refused")
        learner.says("is full")
        rig.until_more_is_scored()
        after = rig.offsets(), rig.counts()
        rig.redis.config_set("maxmemory", 0)
    assert after == before, "a full Redis took a write"


def fail_redis_over(rig: Rig) -> None:
    rig.redis_group.fail_over()
    rig.use_redis(rig.redis_group.primary.url)


def promote_or_roll_back(rig: Rig) -> None:
    scorer = rig.witnesses["score"]
    rig.promote(CANDIDATE if rig.promoted == MODEL else MODEL)
    before = scorer.metric("stream_nb_events_total")
    rig.until(lambda: scorer.metric("stream_nb_events_total") > before, "it scores with that")


def merge_a_class(rig: Rig) -> None:
    """Labels come under a stray name, before and after. The learners must finish the merge."""
    rig.traffic.strays.append(stray := f"stray{len(rig.traffic.strays)}")
    rig.until(lambda: stray in rig.table("classes"), "the stray class is learned")
    with rig.merging:
        rig.begin_merges()


def _restart(rig: Rig, role: str) -> None:
    assert rig.at_work(role).terminate() == 0, rig.victims[role].log
    rig.start_victim(role)


def _start_brokers(rig: Rig) -> None:
    for broker in rig.brokers:
        broker.start()
    rig.broker.reconnect()
    rig.until(rig.broker.is_in_sync, "every replica is in step")


def _stall(rig: Rig, pid: int) -> None:
    with _frozen(pid):
        time.sleep(rig.dice.uniform(0.1, LONGEST_STALL))


@contextmanager
def _frozen(pid: int) -> Iterator[None]:
    kill(pid, SIGSTOP)
    try:
        yield
    finally:
        kill(pid, SIGCONT)


# How often each is drawn, in a thousand. The slow ones are rare, so that a run has time for many.
LANES: dict[str, dict[Fault, int]] = {
    "learners": {
        kill_a_learner: 45,
        restart_a_learner: 10,
        stall_a_learner: 60,
        freeze_a_learner: 15,
        lose_the_answer_to_a_write: 100,
    },
    "scorers": {kill_a_scorer: 45, restart_a_scorer: 10, stall_a_scorer: 90, freeze_a_scorer: 12},
    "Kafka": {restart_a_broker: 5, kill_a_broker: 12, stall_a_broker: 130, add_partitions: 3},
    "Redis": {
        flush_the_script_cache: 20,
        cut_redis_connections: 110,
        stall_redis: 80,
        restart_redis: 7,
        roll_redis_back: 50,
        roll_redis_back_while_idle: 4,
        fill_redis: 7,
        fail_redis_over: 45,
    },
    "operator": {promote_or_roll_back: 140, merge_a_class: 10},
}
WEIGHTS = {fault: weight for lane in LANES.values() for fault, weight in lane.items()}


def plan(seed: int, length: int = len(WEIGHTS)) -> list[Fault]:
    """Draw faults in a random order. If there is room, each is among them."""
    dice, faults = random.Random(seed), list(WEIGHTS)
    faults += dice.choices(faults, list(WEIGHTS.values()), k=max(length - len(faults), 0))
    return dice.sample(faults, length)


def strike(rig: Rig, faults: Sequence[Fault], before: Callable[[Fault], None]) -> None:
    """Run the lanes at once. A fault that fails stops them all."""
    failed = Event()

    def run(lane: dict[Fault, int]) -> None:
        for fault in faults:
            if fault in lane and not failed.is_set():
                before(fault)
                fault(rig)

    with ThreadPoolExecutor(len(LANES)) as pool:
        try:
            for done in as_completed([pool.submit(run, lane) for lane in LANES.values()]):
                done.result()
        finally:
            failed.set()
