"""A streaming Naive Bayes classifier for Kafka and Redis, and as a library."""

from stream_nb.api.classifier import Classifier
from stream_nb.errors import BadEvent, SpecError, StreamNBError

__all__ = ["BadEvent", "Classifier", "SpecError", "StreamNBError"]
