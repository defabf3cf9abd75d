"""Notice a file that is fed to a topic again. A learner would count its rows with no id twice."""

import logging
from collections import Counter
from collections.abc import Iterable

from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.learning.file_rows import Overlap
from stream_nb.transport.kafka import Kafka

log = logging.getLogger(__name__)

RECORDS_READ = 1_000_000  # at the end of the topic


def fed_before(brokers: Kafka, topic: str, values: Iterable[bytes]) -> tuple[Counter[int], bool]:
    """Count the copies of these values that the topic holds, by their `hash`.

    Tell too whether they are more than unrelated files would share.
    """
    if not (rows := Counter(map(hash, values))):
        return Counter(), False
    try:
        records = brokers.read(topic, last=RECORDS_READ // brokers.partitions(topic))
        held = Counter(hash(record.value) for record in records if record.key is None)
    except Unavailable:
        raise
    except StreamNBError as error:  # Feeding needs only the right to write.
        log.warning("cannot tell whether %s holds these rows already: %s", topic, error)
        return Counter(), False
    shared = rows & held
    overlap = Overlap(rows.total(), shared.total(), rows.total() - len(rows))
    return shared, overlap.is_more_than_chance(held.total())
