"""Apache Kafka in KRaft mode, run from the jars that pom.xml names."""

import base64
import hashlib
import re
import subprocess
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from deploy.local import maven, programs
from deploy.local.cache import cached
from deploy.local.errors import LaunchError
from deploy.local.ports import HOST, free_port
from deploy.local.server import Server

POM = Path(__file__).with_name("pom.xml")
VERSION = "4.4.0"

JVM_FLAGS = (
    "-Xmx512m",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.coordinator.group=info",
)

# What any single broker needs, in a container too, and what keeps consumer groups quick.
SINGLE_NODE: Mapping[str, object] = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
}

REPLICATED: Mapping[str, object] = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
}

_PROTOCOLS = "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL"


class KafkaServer(Server):
    """A broker that is its own controller, with a plain-text listener at `address`.

    `properties` override the broker's defaults. The controller's entry is added to `listeners`
    and `listener.security.protocol.map`, so those need to name only what clients connect to.
    `collector` names the JVM's garbage collector; the default is the quickest to start.
    """

    name = "Kafka"
    ready_line = re.compile(rb"Kafka Server started")

    def __init__(
        self,
        directory: str | Path,
        port: int | None = None,
        properties: Mapping[str, object] | None = None,
        collector: str = "Serial",
        version: str = VERSION,
    ) -> None:
        super().__init__(directory, port)
        self.properties = dict(properties or {})
        self.collector, self.version = collector, version
        self.controller_port = free_port()
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")

    def _prepare(self) -> list[str]:
        config = self.directory / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in self._settings().items()))
        flags = f"-XX:+Use{self.collector}GC", *JVM_FLAGS
        java = [str(programs.find("java")), *flags, "-cp", str(jars(self.version) / "*")]
        if not (self.directory / "data" / "meta.properties").exists():
            _format_storage(java, config, self.cluster_id)
        return [*java, "kafka.Kafka", str(config)]

    def _settings(self) -> dict[str, object]:
        controller = f"{HOST}:{self.controller_port}"
        settings = {
            **SINGLE_NODE,
            "log.dirs": "data",
            "listeners": f"PLAINTEXT://{self.address}",
            "listener.security.protocol.map": _PROTOCOLS,
            "controller.quorum.voters": f"1@{controller}",
            # After a crash, the broker can't register again until its old session has expired.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            **self.properties,
        }
        for key, entry in (
            ("listeners", f"CONTROLLER://{controller}"),
            ("listener.security.protocol.map", "CONTROLLER:PLAINTEXT"),
        ):
            if "CONTROLLER:" not in str(settings[key]):
                settings[key] = f"{settings[key]},{entry}"
        return settings


class KafkaCluster:
    """Three nodes, each a broker and a controller, so that any one of them may be lost.

    Topics have three replicas, and a write needs two. `properties` override that on every node.
    """

    def __init__(
        self,
        directory: str | Path,
        properties: Mapping[str, object] | None = None,
        collector: str = "Serial",
    ) -> None:
        nodes = {n: KafkaServer(Path(directory, str(n)), collector=collector) for n in (1, 2, 3)}
        voters = ",".join(f"{n}@{HOST}:{node.controller_port}" for n, node in nodes.items())
        for number, node in nodes.items():
            node.cluster_id = nodes[1].cluster_id
            node.properties = {**REPLICATED, "node.id": number, "controller.quorum.voters": voters}
            node.properties.update(properties or {})
        self.nodes = nodes
        self.address = ",".join(node.address for node in nodes.values())

    def start(self) -> Self:
        """Start the nodes together, since none is ready before they have elected a controller."""
        jars()
        try:
            with ThreadPoolExecutor(len(self.nodes)) as pool:
                list(pool.map(KafkaServer.start, self.nodes.values()))
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self) -> None:
        for node in self.nodes.values():
            node.kill()


def _format_storage(java: list[str], config: Path, cluster_id: str) -> None:
    result = subprocess.run(
        [*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c", config],
        cwd=config.parent,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise LaunchError(f"Kafka could not format its storage:\n{result.stdout}{result.stderr}")


def jars(version: str = VERSION) -> Path:
    """The directory of a broker's jars, which Maven fills again only if the pom changes."""

    def fetch(directory: Path) -> None:
        goal = f"-Dkafka.version={version}", "dependency:copy-dependencies"
        maven.run("Apache Kafka", directory, "-f", POM, *goal)

    return cached(f"kafka-{version}-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}", fetch)
