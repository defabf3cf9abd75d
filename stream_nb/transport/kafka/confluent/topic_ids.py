"""Read a topic's id, which confluent-kafka leaks.

Its `describe_topics` gives each id one reference too many. A busy worker asks several times a
second, and would grow by some 50 MB a day.
"""

import ctypes
import struct
import sys
from importlib.metadata import version
from typing import Any

from stream_nb.transport.kafka.adapter import topic_id

LAST_KNOWN_TO_LEAK = 2, 16  # In a later release, the extra reference may have an owner.

_release = tuple(map(int, version("confluent-kafka").split(".")[:2]))


def take_id(description: Any) -> str:
    """Remove the id from a topic's description, and give it as text."""
    uuid, unshared = vars(description).pop("topic_id"), object()
    halves = uuid.get_most_significant_bits(), uuid.get_least_significant_bits()
    if _release <= LAST_KNOWN_TO_LEAK and sys.getrefcount(uuid) == sys.getrefcount(unshared) + 1:
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(uuid))
    return topic_id(struct.pack(">qq", *halves))
