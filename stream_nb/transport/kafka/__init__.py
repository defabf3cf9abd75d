"""Kafka as a `Source` and a `Sink`, on kafka-python or confluent-kafka."""

from stream_nb.transport.kafka.adapter import GroupState
from stream_nb.transport.kafka.connection import CLIENTS, Client, Kafka

__all__ = ["CLIENTS", "Client", "GroupState", "Kafka"]
