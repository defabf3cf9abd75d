from contextlib import closing
from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaError, KafkaException

from stream_nb.errors import Unavailable
from stream_nb.transport.kafka import Client, Kafka


def test_a_fatal_error_among_delivery_reports_replaces_the_producer(kafka, new_topic):
    """The client raised just this in a soak, after a broker of three was killed."""
    topic, wrapped = new_topic(), SystemError("returned a result with an exception set")
    fatal = KafkaError(KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER, "desynchronization", fatal=True)
    wrapped.__cause__ = KafkaException(fatal)
    with closing(Kafka(kafka, Client.CONFLUENT)) as brokers, closing(brokers.sink()) as sink:
        sink._producer._client = Mock(**{"flush.side_effect": wrapped})
        sink.send(topic, None, b"lost", ())
        with pytest.raises(Unavailable, match="desynchronization"):
            sink.flush()
        sink.send(topic, None, b"again", ())
        sink.flush()
        assert [record.value for record in brokers.read(topic)] == [b"again"]
