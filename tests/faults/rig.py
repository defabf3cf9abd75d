"""Servers that may be broken, two learners, two scorers, and traffic through them all."""

from contextlib import ExitStack, closing
from pathlib import Path

from deploy.local import KafkaServer
from tests.faults.audit import Audit, Findings
from tests.faults.proxy import Proxy
from tests.faults.redis_group import RedisGroup
from tests.faults.traffic import SPEC, Traffic
from tests.workers.pipeline import Pipeline
from tests.workers.process import Process

BROKER = {"group.initial.rebalance.delay.ms": 3000}  # Kafka's default
PARTITIONS = 4
ROLES = ("learn", "score")


class Rig(Pipeline):
    """Each role has a victim, which faults strike, and a witness, which lives throughout.

    The victim among the learners reaches Redis through the proxy. The others ask Sentinel.
    """

    def __init__(
        self, kafka: KafkaServer, redis_group: RedisGroup, client: str, directory: Path
    ) -> None:
        super().__init__(kafka.address, redis_group.primary.url, "faults", directory)
        self.kafka, self.redis_group, self.client = kafka, redis_group, client
        self.expect_deaths()
        self.create_topics(PARTITIONS)
        self._held = ExitStack()
        self.proxy = self._held.enter_context(closing(Proxy(lambda: redis_group.primary.port)))
        self.traffic = self._held.enter_context(closing(Traffic(self, PARTITIONS)))
        self._audit = self._held.enter_context(closing(Audit(self, self.traffic)))
        self.witnesses: dict[str, Process] = {}
        self.victims: dict[str, Process] = {}

    def start_workers(self) -> None:
        self._spec = self.spec(SPEC)
        for role in ROLES:
            self.witnesses[role] = self.start(role, self._spec, f"--store={self.redis_group.url}")
        self.start_victims(*ROLES)
        self.traffic.resume()
        self.until_workers_are_well()

    def start_victims(self, *roles: str) -> None:
        """Return once they have connected. They may have yet to join their groups."""
        for role in roles:
            store = self.proxy.url if role == "learn" else self.redis_group.url
            self.victims[role] = self.start(role, self._spec, f"--store={store}")
        for role in roles:
            self.victims[role].started()

    def until_more_is_learned(self) -> None:
        before = self.learned()
        self.until(lambda: self.learned() > before, "more is learned")

    def until_more_is_scored(self) -> None:
        """Wait for predictions of events that have not been sent yet."""
        self.traffic.top_up(self.traffic.sent + 1)
        self.broker.flush()
        self.until_scored()

    def until_workers_are_well(self) -> None:
        for role in ROLES:
            self.until_shared(role, 2)
        workers = [*self.witnesses.values(), *self.victims.values()]
        self.until(lambda: all(w.get("/readyz")[0] == 200 for w in workers), "all are ready")

    def audit(self) -> Findings:
        """Pause the traffic, let the workers recover and catch up, and judge what they did."""
        self.traffic.pause()
        self.until_workers_are_well()
        self.until_learned()
        self.until_current(self.witnesses["score"], self.victims["score"])
        findings = self._audit.findings()
        self.traffic.resume()
        return findings

    def close(self) -> None:
        self._held.close()
        super().close()
