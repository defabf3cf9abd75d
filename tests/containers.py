"""The shared Kafka and Redis as containers, for machines where a Docker engine answers.

Docker's libraries are slow to import, so machines without an engine never load them.
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from deploy.local import free_port
from deploy.local.kafka import SINGLE_NODE
from deploy.local.ports import HOST

KAFKA_IMAGE = "apache/kafka:4.4.0"
REDIS_IMAGE = "redis:7"


@cache
def engine_answers() -> bool:
    if not (os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").exists()):
        return False
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def kafka() -> Iterator[str]:
    port = free_port()
    # Setting any property discards the image's defaults, so this is the whole configuration.
    properties = {
        **SINGLE_NODE,
        "listeners": f"PLAINTEXT://:{port},CONTROLLER://localhost:9093",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": "1@localhost:9093",
    }
    container = _container(KAFKA_IMAGE, port, ready_line="Kafka Server started")
    for key, value in properties.items():
        container.with_env(f"KAFKA_{key.upper().replace('.', '_')}", str(value))
    with container:
        yield f"{HOST}:{port}"


@contextmanager
def redis() -> Iterator[str]:
    port = free_port()
    container = _container(REDIS_IMAGE, port, ready_line="Ready to accept connections")
    with container.with_command(f"--port {port} --appendonly yes --maxmemory-policy noeviction"):
        yield f"redis://{HOST}:{port}/0"


def _container(image: str, port: int, *, ready_line: str):
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    container = DockerContainer(image)
    container.ports[f"{port}/tcp"] = (HOST, port)  # `with_bind_ports` binds every interface.
    return container.waiting_for(LogMessageWaitStrategy(ready_line))
