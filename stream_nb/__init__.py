"""A streaming Naive Bayes classifier for Kafka and Redis, and as a library.

Each name is imported when it is first used. The command line so gets to set up NumPy before that
is loaded, and only `stream_nb.sklearn` needs scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from stream_nb.errors import BadEvent, SpecError, StreamNBError, Unavailable

if TYPE_CHECKING:
    from stream_nb.api.classifier import Classifier
    from stream_nb.api.connection import LiveClassifier, connect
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

_MODULES = {
    "Classifier": "stream_nb.api.classifier",
    "LiveClassifier": "stream_nb.api.connection",
    "connect": "stream_nb.api.connection",
    "shard_of": "stream_nb.spec.shards",
}


def __getattr__(name: str) -> object:
    if name == "sklearn":
        return import_module("stream_nb.sklearn")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
