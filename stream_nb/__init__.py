"""A streaming Naive Bayes classifier for Kafka and Redis, and as a library."""

from stream_nb.errors import BadEvent, SpecError, StreamNBError
from stream_nb.learning.classifier import Classifier

__all__ = ["BadEvent", "Classifier", "SpecError", "StreamNBError"]
