"""`feed`, `read` and `dead-letters`: the commands that work on a topic, and on no model."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import islice
from time import sleep
from typing import Annotated, Any

import msgspec
import typer

from stream_nb import limits
from stream_nb.batching import MOST_ITEMS, batches
from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile
from stream_nb.cli.terminal import (
    PlainTable,
    out,
    print_json,
    progress,
    say,
    start_logging,
    warn,
)
from stream_nb.errors import BadEvent, NoModel, Reason, StreamNBError, Unavailable
from stream_nb.model.events import EventReader, find
from stream_nb.repair.refeed import fed_before
from stream_nb.repair.resend import DeadLetterQueue, Summary
from stream_nb.serde import BoundDecoder, Decoded, Decoder, Format, unchanged
from stream_nb.serde.codecs import encoder
from stream_nb.serde.registry.client import LAG_SECONDS
from stream_nb.spec import Spec
from stream_nb.spelling import counted
from stream_nb.transport.files import is_named_file, new_run
from stream_nb.transport.kafka import Kafka
from stream_nb.transport.protocol import Record
from stream_nb.workers.headers import backfill_headers

EVENT_SHOWN = 200  # characters


def feed(
    file: o.File,
    topic: Annotated[str, o.option("topic", "The topic to write; it is created if missing.")],
    unlabelled: Annotated[bool, o.option("unlabelled", "Leave each event's label out.")] = False,
    overrule: o.Overrule = False,
    only_new: o.OnlyNew = False,
    again: o.Again = False,
    format: o.Format = Format.JSON,
    partitions: Annotated[int | None, o.option("partitions", "For a new topic.", min=1)] = None,
    json: o.Json = False,
    model: Annotated[str | None, o.option("model", "Use this model's spec.", "Model")] = None,
    store: Annotated[str | None, o.option("store", "Where that model is.", "Model")] = None,
    spec: o.Spec = None,
    label: o.Label = None,
    text: o.Text = None,
    *,
    kafka: o.KafkaOptions,
    reading: o.FileInput,
) -> None:
    """Send a file's rows to a topic, keyed by id so that an event's corrections stay in order.

    The labels of a named file are a backfill: learners do not let them undo later corrections.
    """
    start_logging()
    if only_new and again:
        raise typer.BadParameter("choose it or --only-new, not both", param_hint="--again")
    if only_new and not is_named_file(file):
        raise typer.BadParameter("it needs a named file, not a pipe", param_hint="--only-new")
    overrides = o.overrides(spec, label, text)
    stored = _spec_of(model or o.MODEL, store or o.STORE) if model or store else None
    asked = overrides.replacing(stored) if stored else overrides.fresh()
    reader = EventReader(asked.unsharded())
    encode, rows, sent = encoder(format), InputFile(file, reading), 0
    saw_label = saw_id = False

    def record(event: dict[str, Any]) -> tuple[bytes | None, bytes]:
        nonlocal saw_label, saw_id
        saw_label = saw_label or find(event, reader.spec.label) is not None
        reader.scope(event)  # Workers would refuse a row that lacks it.
        id = reader.id(event)
        saw_id = saw_id or id is not None
        if left_out := unchanged(event):
            raise BadEvent(Reason.BAD_FIELD, f"the change leaves out {left_out[0]!r}")
        value = encode(_without(event, reader.spec.label) if unlabelled else event)
        if len(value) > limits.EVENT_BYTES:
            raise BadEvent(Reason.TOO_LARGE, f"the event is over {limits.EVENT_BYTES:,} bytes")
        return id.encode() if id else None, value

    def labels_with_no_id() -> Iterator[bytes]:
        for row in rows.rows(reader.spec, lambda _: None):
            with suppress(BadEvent):
                event = row.event or {}
                if reader.id(event) is None and find(event, reader.spec.label) is not None:
                    yield encode(event)

    is_backfill = is_named_file(file) and not (overrule or unlabelled)
    headers = backfill_headers(new_run()) if is_backfill else ()
    at_once = MOST_ITEMS if is_named_file(file) else 1  # A pipe's next row may be long in coming.
    with kafka.connect() as brokers:
        brokers.create_topic(topic, partitions)
        had_records = bool(brokers.ends([topic]))
        records, skipped = rows.read(reader.spec, record, doing="Feeding"), 0
        if had_records and is_named_file(file) and not (unlabelled or again):
            shared, is_a_copy = fed_before(brokers, topic, labels_with_no_id())
            if only_new:
                records, skipped = _except(records, shared), shared.total()
            elif is_a_copy:
                raise StreamNBError(
                    f"{topic} already holds {shared.total():,} of these rows, which have no id and "
                    "would count twice. Nothing was sent. Pass --only-new to skip those rows, or "
                    "--again to send them again."
                )
        with closing(brokers.sink()) as sink:
            for batch in batches(records, lambda pair: len(pair[1]), at_once):
                keys, values = zip(*batch, strict=True)
                sink.send_many(topic, keys, values, [headers] * len(batch))
                sent += len(batch)
            sink.flush()
    if unlabelled and sent and not saw_label:
        warn(f"No row had the label {reader.spec.label!r}, so none was left out. Check --label.")
    if json:
        print_json({"topic": topic, "events": sent, "bad": rows.bad, "backfill": is_backfill})
    else:
        left_out = {"bad rows": rows.bad, "rows sent before": skipped}
        notes = " and ".join(f"{count:,} {what}" for what, count in left_out.items() if count)
        say(f"Sent {counted(sent)} to {topic}" + (f"; left out {notes}." if notes else "."))
        if had_records and is_backfill and saw_label and saw_id:
            say("Any later corrections of those events stay; --overrule undoes them.")


def _except(
    records: Iterable[tuple[bytes | None, bytes]], copies: Counter[int]
) -> Iterator[tuple[bytes | None, bytes]]:
    """Leave out each value as often as `copies` has its hash."""
    for key, value in records:
        if copies[hash(value)]:
            copies[hash(value)] -= 1
        else:
            yield key, value


def _spec_of(model: str, store: str) -> Spec | None:
    """Give a model's spec, if there is one to be had. Feeding does not depend on the store."""
    try:
        with o.reading(store, model) as opened:
            spec = opened.meta().spec
        # The classes that these name would be looked for in the file, which need not have them.
        return spec and msgspec.structs.replace(spec, prior=None, thresholds=None)
    except NoModel:
        return None
    except StreamNBError as error:
        warn(f"Going on without the stored spec: {error}")
        return None


def _without(event: dict[str, Any], path: str) -> dict[str, Any]:
    """Copy an event, less one key or dotted path."""
    head, _, rest = path.partition(".")
    if path not in event and isinstance(event.get(head), dict):
        return event | {head: _without(event[head], rest)}
    return {key: value for key, value in event.items() if key != path}


def read(
    topic: Annotated[str, o.option("topic", "The topic to print, such as a scorer's output.")],
    limit: Annotated[int | None, o.option("limit", "Stop after this many.", min=1)] = None,
    *,
    kafka: o.KafkaOptions,
    decoder: o.Decoding,
) -> None:
    """Print what a topic holds now as JSON Lines. It joins no group and commits nothing."""
    start_logging()
    with kafka.connect() as brokers:
        for record, event in islice(topic_events(brokers, topic, decoder), limit):
            if isinstance(event, BadEvent):
                warn(f"partition {record.partition}, offset {record.offset}: {event}")
            else:
                print_json(event)


def topic_events(
    brokers: Kafka, topic: str, decoder: Decoder, last: int | None = None
) -> Iterator[tuple[Record, dict[str, Any] | BadEvent]]:
    """Yield the events that a topic holds now, or about its `last` ones, as a learner sees them."""
    if not (partitions := brokers.partitions(topic)):
        raise StreamNBError(f"there is no topic {topic}")
    bound = decoder.bind(labelled=True)
    for record in brokers.read(topic, last=last and math.ceil(last / partitions)):
        if (event := _decode(bound, record)) is not None:
            yield record, event


def _decode(decoder: BoundDecoder, record: Record) -> Decoded:
    try:
        return decoder.decode([record])[0]
    except Unavailable:  # A registry that lags is given the time to find a new schema.
        sleep(LAG_SECONDS)
        return decoder.decode([record])[0]


def dead_letters(
    topic: Annotated[str, o.option("topic", "The topic that the records were refused from.")],
    reason: Annotated[Reason | None, o.option("reason", "Only those of this reason.")] = None,
    model: Annotated[str | None, o.option("model", "Only those that this model refused.")] = None,
    resend: Annotated[bool, o.option("resend", "Send them back to the topic.")] = False,
    dead_letter_topic: o.DeadLetterTopic = None,
    json: o.Json = False,
    *,
    kafka: o.KafkaOptions,
    decoder: o.Decoding,
) -> None:
    """List the records that workers refused, by reason, or send them back once the cause is fixed.

    Each is re-sent once, however often this is run; run one `--resend` at a time. Of stream-nb's
    workers, only those that refused a record take it again. Other consumers of the topic see it.
    """
    start_logging()
    with kafka.connect() as brokers, progress("Reading", None):
        queue = DeadLetterQueue(brokers, topic, dead_letter_topic, model=model, reason=reason)
        sent = queue.resend() if resend else 0
    summaries = queue.summaries(decoder)
    if json:
        print_json({"topic": topic, "reasons": summaries, "sent": sent, "foreign": queue.foreign})
        return
    if summaries:
        _show_letters(summaries)
    else:
        kind = " of that kind" if model or reason else ""
        say(f"No dead letters{kind} in {queue.letters_topic}.")
    if truncated := sum(summary.truncated for summary in summaries.values()):
        say(f"{truncated:,} cannot be re-sent: too large to keep whole, they were truncated.")
    if queue.foreign:
        say(f"Left out {counted(queue.foreign, 'record')} that no worker wrote.")
    if resend:
        say(f"Re-sent {sent:,} to {topic}.")


def _show_letters(summaries: Mapping[str, Summary]) -> None:
    counts = PlainTable("reason", ">waiting", ">re-sent", ">truncated")
    examples = PlainTable("reason", "model", ">partition", ">offset", "detail", title="Examples")
    events = PlainTable(">partition", ">offset", "event", title="Their events")
    for reason, summary in summaries.items():
        counts.add(reason, summary.waiting, summary.resent, summary.truncated)
        for letter in summary.examples:
            examples.add(reason, letter.model, letter.partition, str(letter.offset), letter.detail)
            if letter.event is not None:
                text = msgspec.json.encode(letter.event).decode()
                shortened = text if len(text) <= EVENT_SHOWN else f"{text[:EVENT_SHOWN]}…"
                events.add(letter.partition, str(letter.offset), shortened)
    out.print(counts, "", examples, "", sep="\n")
    if events.rows:
        out.print(events, "", sep="\n")
