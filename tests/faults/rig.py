"""Servers that may be broken, two learners, two scorers, and traffic through them all."""

import random
import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Lock

from confluent_kafka import KafkaException
from redis import RedisError

from deploy.local import KafkaServer, kafka
from stream_nb.api.catalog import Catalog
from stream_nb.errors import Unavailable
from stream_nb.learning.trainer import Trainer
from stream_nb.repair import classes
from stream_nb.spec import AS_STORED
from stream_nb.store import open_store
from tests.faults.audit import Audit, Findings
from tests.faults.proxy import Proxy
from tests.faults.redis_group import RedisGroup
from tests.faults.traffic import EVENTS, FIRST_PARTITIONS, MERGED_INTO, SPEC, Traffic
from tests.workers import oracle
from tests.workers.pipeline import QUIETER, Pipeline
from tests.workers.process import Process

BROKER = {
    "group.initial.rebalance.delay.ms": 3000,  # Kafka's default
    "metadata.max.idle.interval.ms": 0,
    "log.segment.bytes": 16 * 2**20,  # After a crash, a broker checks each newest segment.
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
}
TRANSACTIONAL_ID = "STREAM_NB_KAFKA__TRANSACTIONAL_ID"  # A successor ends the last transaction.
SMALL_BACKLOG = 100_000
ROLES = ("learn", "score")
MODEL, CANDIDATE = "faults", "candidate"


def lone_broker_version(transactional: bool) -> str:
    """A lone broker's restart leaves its partitions with no leader for a moment.

    Kafka 4.3 and 4.4 then drop the markers of a transaction that is ending, for any client.
    """
    return "4.2.1" if transactional else kafka.VERSION


class Supervised(Pipeline):
    """A model whose workers are started again when a fault ends them."""

    victims: dict[str, Process]

    def start_victim(self, role: str) -> None:
        """Act as a supervisor, since a worker exits if a server is away when it starts."""
        while True:
            self.until(lambda: self.redis.ping(), "Redis is up")
            victim = self._start_victim(role)
            victim.may_exit = True
            self.until(lambda v=victim: not v.running or " into " in v.log, "the victim starts")
            if " into " in victim.log:
                victim.may_exit, self.victims[role] = False, victim
                return
            assert re.search("(Redis|Kafka) at ", victim.log.splitlines()[-1]), victim.log

    def at_work(self, role: str) -> Process:
        """Give a victim once it has just taken records, so that a fault meets work in progress."""
        victim = self.victims[role]
        before = victim.metric("stream_nb_events_total")
        self.until(lambda: victim.metric("stream_nb_events_total") > before, f"it {role}s more")
        return victim

    def until(self, condition: Callable[[], object], what: str) -> None:
        """Another fault may have taken away a server that the condition asks."""

        def holds() -> object:
            with suppress(KafkaException, RedisError):
                if condition():
                    return True
            time.sleep(0.25)  # Five lanes ask at once.
            return False

        super().until(holds, what)

    def until_more_is_learned(self) -> None:
        before = sum(self.offsets().values())
        self.until(lambda: sum(self.offsets().values()) > before, "more is learned")

    def until_more_is_scored(self) -> None:
        """Wait for predictions of events that have not been sent yet."""
        self.until_scored(more=1)

    def _start_victim(self, role: str) -> Process:
        raise NotImplementedError


class Rig(Supervised):
    """Each role has a victim, which faults strike, and a witness, which lives throughout.

    The victim among the learners reaches Redis through the proxy. The others ask Sentinel. An alias
    makes scorers follow either the learners' model or a candidate.
    """

    def __init__(
        self,
        brokers: Sequence[KafkaServer],
        redis_group: RedisGroup,
        client: str,
        directory: Path,
        *,
        transactional: bool,
    ) -> None:
        address = ",".join(broker.address for broker in brokers)
        super().__init__(address, redis_group.primary.url, MODEL, directory)
        self.brokers, self.redis_group, self.client = brokers, redis_group, client
        self.transactional = transactional
        self.dice, self.promoted, self.merging = random.Random(0), MODEL, Lock()
        self.expect_deaths()
        self._settings |= QUIETER
        self.create_topics(FIRST_PARTITIONS)
        self._held = ExitStack()
        self.proxy = self._held.enter_context(closing(Proxy(lambda: redis_group.primary.port)))
        self.traffic = self._held.enter_context(closing(Traffic(self)))
        audit = Audit(self, self.traffic, transactional=transactional)
        self.auditor = self._held.enter_context(closing(audit))
        self.witnesses: dict[str, Process] = {}
        self.victims = {}

    def start_workers(self) -> None:
        self._spec = self.spec(SPEC)
        self.witnesses["learn"] = self._start("learn", self.redis_group.url)
        examples = oracle.write_events(self.directory / "candidate.jsonl", EVENTS[:100])
        self.run("train", examples, self._spec, f"--model={CANDIDATE}")
        self.traffic.resume()
        self.until_more_is_learned()
        self.witnesses["score"] = self._start("score", self.redis_group.url)
        for role in ROLES:
            self.start_victim(role)
        self.until_workers_are_well()

    def promote(self, model: str) -> None:
        """Do it until a scorer has switched, since a Redis that loses writes may lose this one."""

        def has_switched() -> bool:
            with suppress(Unavailable):
                Catalog(self.redis_group.url).point(MODEL, model)
            time.sleep(0.2)
            switches = re.findall(r"switched from \w+ to (\w+)", self.witnesses["score"].log)
            return [MODEL, *switches][-1] == model

        self.until(has_switched, f"a scorer follows {model}")
        self.promoted = model

    def begin_merges(self) -> None:
        """Stop after the first commit, as if killed. A Redis that loses writes may lose that."""

        def have_begun() -> bool:
            url = self.redis_group.url
            with suppress(Unavailable), closing(open_store(url, MODEL, writable=True)) as store:
                if left := {*self.traffic.strays} - {*(store.meta().spec.relabel or ())}:
                    classes.begin(Trainer(store, AS_STORED), dict.fromkeys(left, MERGED_INTO))
                return True
            return False

        self.until(have_begun, "the stray classes are being merged")

    def until_backlog_is_small(self) -> None:
        """Workers that are struck without a pause would get nothing done."""

        def is_small() -> bool:
            done = self.offsets(), self.broker.committed(self.groups["score"])
            return min(sum(offsets.values()) for offsets in done) >= sent - SMALL_BACKLOG

        sent = self.traffic.sent
        self.until(is_small, "the backlog is small")

    def until_workers_are_well(self) -> None:
        for role in ROLES:
            self.until_shared(role, 2)
        workers = [*self.witnesses.values(), *self.victims.values()]
        self.until(lambda: all(w.get("/readyz")[0] == 200 for w in workers), "all are ready")

    def audit(self) -> Findings:
        """Pause the traffic, let the workers recover and catch up, and judge what they did."""
        self.traffic.pause()
        self.promote(MODEL)
        self.broker.reconnect()
        self.until_workers_are_well()
        self.until_learned()
        self.begin_merges()
        self.until(lambda: "transfer" not in self.table("meta"), "the learners finish the merge")
        findings = self.auditor.findings()
        self.traffic.resume()
        return findings

    def close(self) -> None:
        self._held.close()
        super().close()

    def _start_victim(self, role: str) -> Process:
        store = self.proxy.url if role == "learn" else self.redis_group.url
        return self._start(role, store, {TRANSACTIONAL_ID: "victim"})

    def _start(self, role: str, store: str, settings: dict[str, str] | None = None) -> Process:
        options = ["--transactional"] * self.transactional if role == "score" else [self._spec]
        return self.start(role, f"--store={store}", *options, settings=settings)
