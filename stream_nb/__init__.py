"""A streaming Naive Bayes classifier for Kafka and Redis, and as a library."""

from stream_nb.api.classifier import Classifier
from stream_nb.api.connection import LiveClassifier, connect
from stream_nb.errors import BadEvent, SpecError, StreamNBError, Unavailable

__all__ = [
    "BadEvent",
    "Classifier",
    "LiveClassifier",
    "SpecError",
    "StreamNBError",
    "Unavailable",
    "connect",
]
