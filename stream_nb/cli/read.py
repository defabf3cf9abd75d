"""`read`."""

from contextlib import closing
from itertools import islice
from typing import Annotated

from stream_nb.cli import options as o
from stream_nb.cli.terminal import print_json, start_logging, warn
from stream_nb.errors import BadEvent, StreamNBError
from stream_nb.serde.codecs import decode
from stream_nb.transport.kafka import Kafka


def read(
    topic: Annotated[str, o.option("topic", "The topic to print, such as a scorer's output.")],
    limit: Annotated[int | None, o.option("limit", "Stop after this many.", min=1)] = None,
    kafka: o.Kafka = o.KAFKA,
    client: o.Client = o.CLIENT,
    kafka_config: o.KafkaConfig = None,
) -> None:
    """Print what a topic holds now as JSON Lines. It joins no group and commits nothing."""
    start_logging()
    with closing(Kafka(kafka, client, kafka_config)) as brokers:
        if not brokers.partitions(topic):
            raise StreamNBError(f"there is no topic {topic}")
        for record in islice(brokers.read(topic), limit):
            try:
                print_json(decode(record.value))
            except BadEvent as error:
                warn(f"partition {record.partition}, offset {record.offset}: {error}")
