"""A streaming Naive Bayes classifier for Kafka and Redis, and as a library."""

from importlib import import_module
from types import ModuleType

from stream_nb.api.classifier import Classifier
from stream_nb.api.connection import LiveClassifier, connect
from stream_nb.errors import BadEvent, SpecError, StreamNBError, Unavailable
from stream_nb.spec.shards import shard_of

__all__ = [
    "BadEvent",
    "Classifier",
    "LiveClassifier",
    "SpecError",
    "StreamNBError",
    "Unavailable",
    "connect",
    "shard_of",
]


def __getattr__(name: str) -> ModuleType:
    """`stream_nb.sklearn` needs scikit-learn, so it is imported when it is first used."""
    if name != "sklearn":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("stream_nb.sklearn")
