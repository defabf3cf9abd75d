"""`dead-letters`."""

import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from enum import StrEnum
from typing import Annotated, Self

from msgspec import Struct

from stream_nb.cli import options as o
from stream_nb.cli.terminal import Rows, out, print_json, progress, say, start_logging
from stream_nb.errors import Reason, StreamNBError
from stream_nb.transport.kafka import Kafka
from stream_nb.transport.protocol import Record, Sink
from stream_nb.workers.dead_letters import FIRST_PLACE, PROVISIONAL, TRUNCATED, topic_for, traces

EXAMPLES = 3  # of each reason
RESENT_FROM = "resent-from"  # on a re-sent record, and it holds the letter's id


class Marker(StrEnum):
    """The one header of an empty record in the dead-letter topic. It holds a letter's id."""

    RESENDING = "resending"
    RESENT = "resent"


class Letter(Struct, frozen=True, gc=False):
    """What a dead letter says about the record that it holds."""

    id: str
    partition: int
    offset: int
    model: str
    reason: str
    detail: str
    truncated: bool
    provisional: bool  # No position has passed the record, so a restart reads it again.

    @classmethod
    def of(cls, record: Record) -> Self | None:
        """A recreated topic uses its offsets again, so the id covers time and content too."""
        about = _headers(record)
        checksum = zlib.crc32(record.value or b"", zlib.crc32(record.key or b""))
        try:
            partition, offset = int(about["partition"]), int(about["offset"])
            id = f"{int(about['timestamp'])}:{partition}:{offset}:{checksum:08x}"
            model, reason, detail = about["model"], about["reason"], about["detail"]
        except (KeyError, ValueError):
            return None
        marks = TRUNCATED in about, PROVISIONAL in about
        return cls(id, partition, offset, model, reason, detail, *marks)


class Mailbox:
    """A topic's dead letters, one for each source position, and which of them were re-sent."""

    def __init__(
        self, brokers: Kafka, topic: str, model: str | None, reason: Reason | None
    ) -> None:
        self._brokers, self._topic = brokers, topic
        self.letters: dict[str, Letter] = {}
        self.foreign = 0  # records that no worker wrote
        marked: dict[Marker, set[str]] = {marker: set() for marker in Marker}
        for record in brokers.read(topic_for(topic)):
            if letter := Letter.of(record):
                wanted = model in (None, letter.model) and reason in (None, letter.reason)
                if wanted and not (letter.provisional and letter.id in self.letters):
                    self.letters[letter.id] = letter
            elif len(about := _headers(record)) == 1 and (name := next(iter(about))) in marked:
                marked[Marker(name)].add(about[name])
            else:
                self.foreign += 1
        self._unmarked = self._arrived(marked[Marker.RESENDING] - marked[Marker.RESENT])
        self.resent = marked[Marker.RESENT] | self._unmarked

    def is_waiting(self, letter: Letter) -> bool:
        return not (letter.truncated or letter.provisional or letter.id in self.resent)

    def resend(self) -> int:
        """Send the waiting letters back to their topic, and count them.

        1. Each is marked as `resending`.
        2. Each is sent, with its id in a header.
        3. Each is marked as `resent`.

        After a crash, a letter with only the first mark is looked for in the topic itself.
        """
        ids = {id for id, letter in self.letters.items() if self.is_waiting(letter)}
        with closing(self._brokers.sink()) as sink:
            self._mark(sink, Marker.RESENT, self._unmarked)
            self._mark(sink, Marker.RESENDING, ids)
            sent = self._send(sink, ids) if ids else set()
            self._mark(sink, Marker.RESENT, sent)
        self.resent |= sent
        return len(sent)

    def _arrived(self, ids: set[str]) -> set[str]:
        records = self._brokers.read(self._topic) if ids else ()
        return {id for record in records if (id := _headers(record).get(RESENT_FROM, "")) in ids}

    def _send(self, sink: Sink, ids: Collection[str]) -> set[str]:
        """Read the letters again, so that their contents are never all in memory."""
        sent: set[str] = set()
        for record in self._brokers.read(topic_for(self._topic)):
            if (letter := Letter.of(record)) and letter.id in ids and letter.id not in sent:
                place = [header for header in record.headers if header[0] == FIRST_PLACE]
                headers = [*traces(record.headers), *place, (RESENT_FROM, letter.id.encode())]
                sink.send(self._topic, record.key, record.value, headers)
                sent.add(letter.id)
        sink.flush()
        return sent

    def _mark(self, sink: Sink, marker: Marker, ids: Iterable[str]) -> None:
        for id in map(str.encode, ids):
            sink.send(topic_for(self._topic), id, b"", [(marker.value, id)])
        sink.flush()


class Summary(Struct):
    """The letters of one reason. The examples are the last ones read."""

    waiting: int
    resent: int
    truncated: int
    examples: list[Letter]


def dead_letters(
    topic: Annotated[str, o.option("topic", "The topic that the records were refused from.")],
    reason: Annotated[Reason | None, o.option("reason", "Only those of this reason.")] = None,
    model: Annotated[str | None, o.option("model", "Only those that this model refused.")] = None,
    resend: Annotated[bool, o.option("resend", "Send them back to the topic.")] = False,
    json: o.Json = False,
    kafka: o.Kafka = o.KAFKA,
    client: o.Client = o.CLIENT,
    kafka_config: o.KafkaConfig = None,
) -> None:
    """List the records that workers refused, by reason, or send them back once the cause is fixed.

    Each is re-sent once, however often this is run; run one `--resend` at a time. Every consumer
    of the topic sees a re-sent record.
    """
    start_logging()
    with closing(Kafka(kafka, client, kafka_config)) as brokers, progress("Reading", None):
        _check_topic(brokers, topic, resend=resend)
        mailbox = Mailbox(brokers, topic, model, reason)
        sent = mailbox.resend() if resend else 0
    summaries = _summaries(mailbox)
    if json:
        print_json({"topic": topic, "reasons": summaries, "sent": sent, "foreign": mailbox.foreign})
        return
    if summaries:
        _show(summaries)
    else:
        say(f"No dead letters{' of that kind' if model or reason else ''} in {topic_for(topic)}.")
    if truncated := sum(summary.truncated for summary in summaries.values()):
        say(f"{truncated:,} cannot be re-sent: too large to keep whole, they were truncated.")
    if provisional := sum(letter.provisional for letter in mailbox.letters.values()):
        say(f"{provisional:,} need no re-sending: a restart with the right names reads them.")
    if mailbox.foreign:
        say(f"Left out {mailbox.foreign:,} records that no worker wrote.")
    if resend:
        say(f"Re-sent {sent:,} to {topic}.")


def _check_topic(brokers: Kafka, topic: str, *, resend: bool) -> None:
    has_letters = brokers.partitions(topic_for(topic))
    if not has_letters and (source := topic.removesuffix(topic_for(""))) != topic:
        raise StreamNBError(f"name the topic that the records came from: --topic {source}")
    if (resend or not has_letters) and not brokers.partitions(topic):
        raise StreamNBError(f"there is no topic {topic}")
    if resend and brokers.is_compacted(topic):
        raise StreamNBError(
            f"{topic} is compacted, so a re-sent record would replace any newer one with its key; "
            "have its producer send the current records again"
        )


def _summaries(mailbox: Mailbox) -> dict[str, Summary]:
    by_reason: dict[str, list[Letter]] = {}
    for letter in mailbox.letters.values():
        by_reason.setdefault(letter.reason, []).append(letter)
    return {
        reason: Summary(
            waiting=sum(map(mailbox.is_waiting, letters)),
            resent=sum(letter.id in mailbox.resent for letter in letters),
            truncated=sum(letter.truncated for letter in letters),
            examples=letters[-EXAMPLES:],
        )
        for reason, letters in sorted(by_reason.items(), key=lambda item: -len(item[1]))
    }


def _show(summaries: Mapping[str, Summary]) -> None:
    counts = Rows("reason", ">waiting", ">re-sent", ">truncated")
    examples = Rows("reason", "model", ">partition", ">offset", "detail", title="Examples")
    for reason, summary in summaries.items():
        counts.add(reason, summary.waiting, summary.resent, summary.truncated)
        for letter in summary.examples:
            examples.add(reason, letter.model, letter.partition, str(letter.offset), letter.detail)
    for part in (counts, "", examples, ""):
        out.print(part)


def _headers(record: Record) -> dict[str, str]:
    return {name: (value or b"").decode(errors="replace") for name, value in record.headers}
