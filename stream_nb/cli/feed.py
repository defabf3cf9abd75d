"""`feed`."""

from contextlib import closing
from typing import Annotated, Any

from stream_nb import limits
from stream_nb.cli import options as o
from stream_nb.cli.files import BadRows, read_file
from stream_nb.cli.terminal import print_json, say, start_logging
from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.features.events import EventReader
from stream_nb.transport.codecs import Format, encoder
from stream_nb.transport.kafka import Kafka


def feed(
    file: o.File,
    topic: Annotated[str, o.option("topic", "The topic to write; it is created if missing.")],
    unlabelled: Annotated[bool, o.option("unlabelled", "Leave each event's label out.")] = False,
    format: o.Format = Format.JSON,
    partitions: Annotated[int | None, o.option("partitions", "For a new topic.", min=1)] = None,
    json: o.Json = False,
    spec: o.Spec = None,
    label: o.Label = None,
    text: o.Text = None,
    kafka: o.Kafka = o.KAFKA,
    client: o.Client = o.CLIENT,
    kafka_config: o.KafkaConfig = None,
) -> None:
    """Send a file's rows to a topic, keyed by id so that an event's corrections stay in order."""
    start_logging()
    reader, encode = EventReader(o.wanted(spec, label, text).fresh()), encoder(format)
    bad, sent = BadRows(file), 0

    def record(event: dict[str, Any]) -> tuple[bytes | None, bytes]:
        id = reader.id(event)
        try:
            value = encode(without(event, reader.spec.label) if unlabelled else event)
        except OverflowError:
            raise BadEvent(Reason.TOO_LARGE, "a number is too large for msgpack") from None
        if len(value) > limits.EVENT_BYTES:
            raise BadEvent(Reason.TOO_LARGE, f"the event is over {limits.EVENT_BYTES:,} bytes")
        return id.encode() if id else None, value

    with closing(Kafka(kafka, client, kafka_config)) as brokers:
        brokers.create_topic(topic, partitions)
        with closing(brokers.sink()) as sink:
            for key, value in read_file(file, reader.spec.names, record, bad, doing="Feeding"):
                sink.send(topic, key, value, ())
                sent += 1
            sink.flush()
    if json:
        print_json({"topic": topic, "events": sent, "bad": bad.count})
    else:
        say(
            f"Sent {sent:,} events to {topic}"
            + (f"; left out {bad.count:,} bad rows." if bad.count else ".")
        )
    if bad.count and not sent:
        raise StreamNBError(f"no row of {file} could be sent")


def without(event: dict[str, Any], path: str) -> dict[str, Any]:
    """Copy an event, less one key or dotted path."""
    head, _, rest = path.partition(".")
    if path not in event and isinstance(event.get(head), dict):
        return event | {head: without(event[head], rest)}
    return {key: value for key, value in event.items() if key != path}
