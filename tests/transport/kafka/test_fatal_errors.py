from contextlib import closing
from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaError, KafkaException

from stream_nb.errors import Unavailable
from stream_nb.transport.kafka import Client, Kafka

FATAL = KafkaError(KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER, "desynchronization", fatal=True)


@pytest.mark.parametrize(
    ("cause", "message"), [(KafkaException(FATAL), "desynchronization"), (None, "gave no reason")]
)
def test_a_fault_among_delivery_reports_replaces_the_producer(kafka, new_topic, cause, message):
    """The client raised each of these in a soak, after a broker of three was killed."""
    topic, wrapped = new_topic(), SystemError()
    wrapped.__cause__ = cause
    with closing(Kafka(kafka, Client.CONFLUENT)) as brokers, closing(brokers.sink()) as sink:
        sink._producer._client = Mock(**{"flush.side_effect": wrapped})
        sink.send(topic, None, b"lost", ())
        with pytest.raises(Unavailable, match=message):
            sink.flush()
        sink.send(topic, None, b"again", ())
        sink.flush()
        assert [record.value for record in brokers.read(topic)] == [b"again"]
