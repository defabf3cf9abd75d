"""Real Kafka, Redis and schema registry servers on loopback, for development and tests.

Only the standard library is used, so `python -m deploy.local` runs in a bare checkout.
"""

from deploy.local.errors import LaunchError, Missing
from deploy.local.kafka import KafkaCluster, KafkaServer
from deploy.local.ports import free_port
from deploy.local.redis import RedisServer
from deploy.local.registry import RegistryServer

__all__ = [
    "KafkaCluster",
    "KafkaServer",
    "LaunchError",
    "Missing",
    "RedisServer",
    "RegistryServer",
    "free_port",
]
