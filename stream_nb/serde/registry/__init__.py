"""Schemas from a Confluent-compatible registry."""

from stream_nb.serde.registry.client import Registry

__all__ = ["Registry"]
