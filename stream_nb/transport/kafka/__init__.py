"""Kafka as a `Source` and a `Sink`, on kafka-python or confluent-kafka."""

from stream_nb.transport.kafka.connection import Client, Kafka

__all__ = ["Client", "Kafka"]
