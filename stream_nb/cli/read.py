"""`read`, and a topic's events for the commands that sample them."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from time import sleep
from typing import Annotated, Any

from stream_nb.cli import options as o
from stream_nb.cli.groups import Group
from stream_nb.cli.terminal import print_json, start_logging, warn
from stream_nb.errors import BadEvent, StreamNBError, Unavailable
from stream_nb.serde import Decoded, Decoder
from stream_nb.serde.registry.client import LAG_SECONDS
from stream_nb.transport.kafka import Kafka
from stream_nb.transport.protocol import Record


def read(
    topic: Annotated[str, o.option("topic", "The topic to print, such as a scorer's output.")],
    limit: Annotated[int | None, o.option("limit", "Stop after this many.", min=1)] = None,
    kafka: o.Kafka = o.KAFKA,
    client: o.Client = o.CLIENT,
    kafka_config: o.KafkaConfig = None,
    *,
    decoder: Annotated[Decoder, Group(o.decoder)],
) -> None:
    """Print what a topic holds now as JSON Lines. It joins no group and commits nothing."""
    start_logging()
    with closing(Kafka(kafka, client, kafka_config)) as brokers:
        for record, event in islice(topic_events(brokers, topic, decoder), limit):
            if isinstance(event, BadEvent):
                warn(f"partition {record.partition}, offset {record.offset}: {event}")
            else:
                print_json(event)


def topic_events(
    brokers: Kafka, topic: str, decoder: Decoder
) -> Iterator[tuple[Record, dict[str, Any] | BadEvent]]:
    """Yield the events that a topic holds now, as a learner would see them."""
    if not brokers.partitions(topic):
        raise StreamNBError(f"there is no topic {topic}")
    for record in brokers.read(topic):
        if (event := _decode(decoder, record)) is not None:
            yield record, event


def _decode(decoder: Decoder, record: Record) -> Decoded:
    try:
        return decoder.decode([record], labelled=True)[0]
    except Unavailable:  # A registry that lags is given the time to find a new schema.
        sleep(LAG_SECONDS)
        return decoder.decode([record], labelled=True)[0]
