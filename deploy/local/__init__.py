"""Real Kafka and Redis servers on loopback, for development and tests, without Docker.

Only the standard library is used, so `python -m deploy.local` runs in a bare checkout.
"""

from deploy.local.errors import LaunchError, Missing
from deploy.local.kafka import KafkaCluster, KafkaServer
from deploy.local.ports import free_port
from deploy.local.redis import RedisServer

__all__ = ["KafkaCluster", "KafkaServer", "LaunchError", "Missing", "RedisServer", "free_port"]
