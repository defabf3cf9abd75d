"""Read a topic's dead letters, and send them back to the workers that refused them."""

import zlib
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from enum import StrEnum
from functools import partial
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from stream_nb.errors import Reason, StreamNBError, Unavailable
from stream_nb.serde import Decoder
from stream_nb.transport.kafka import Kafka
from stream_nb.transport.protocol import Record, Sink
from stream_nb.workers.dead_letters import (
    PROVISIONAL,
    SHARDS,
    TRUNCATED,
    original_headers,
    topic_for,
)
from stream_nb.workers.headers import FIRST_PLACE, RESENT_FOR, RESENT_FROM, Recipient

EXAMPLES = 3  # of each reason


class Marker(StrEnum):
    """The one header of an empty record in the dead-letter topic. It holds a letter's key."""

    RESENDING = "resending"
    RESENT = "resent"


class Letter(Struct, frozen=True, gc=False):
    """What a dead letter says about the record that it holds."""

    id: str  # of the record, and so the same for all who refused it
    topic: str
    partition: int
    offset: int
    role: str
    model: str
    lineage: str
    reason: str
    detail: str
    truncated: bool
    shards: str  # their number, if it was refused for them all
    event: dict[str, Any] | None = None  # only in an example, and if the record can be decoded

    @classmethod
    def of(cls, record: Record) -> Self | None:
        """A recreated topic uses its offsets again, so the id covers time and content too."""
        about = _headers(record)
        checksum = zlib.crc32(record.value or b"", zlib.crc32(record.key or b""))
        try:
            partition, offset = int(about["partition"]), int(about["offset"])
            id = f"{int(about['timestamp'])}:{partition}:{offset}:{checksum:08x}"
            by = about.get("role", ""), about["model"], about.get("lineage", "")
            topic, why = about["topic"], (about["reason"], about["detail"])
        except (KeyError, ValueError):
            return None
        return cls(
            id, topic, partition, offset, *by, *why, TRUNCATED in about, about.get(SHARDS, "")
        )

    @property
    def recipient(self) -> Recipient:
        return Recipient(self.role, self.model, self.lineage, self.shards)

    @property
    def key(self) -> str:
        return _key(self.id, self.topic, str(self.recipient))


class Summary(Struct):
    """The letters of one reason. The examples are the last ones read."""

    waiting: int
    resent: int
    truncated: int
    examples: list[Letter]


class DeadLetterQueue:
    """A topic's dead letters, one for each record and recipient, and which of them were re-sent."""

    def __init__(
        self,
        brokers: Kafka,
        topic: str,
        letters_topic: str | None = None,
        *,
        model: str | None = None,
        reason: Reason | None = None,
    ) -> None:
        self._brokers, self._topic = brokers, topic
        self.letters_topic = letters_topic or topic_for(topic)
        self._check_topics()
        self.letters: dict[str, Letter] = {}
        self.foreign = 0  # records that no worker wrote
        self._examples = defaultdict[str, deque[tuple[str, Record]]](partial(deque, (), EXAMPLES))
        marked: dict[Marker, set[str]] = {marker: set() for marker in Marker}
        for record in brokers.read(self.letters_topic):
            if letter := Letter.of(record):
                wanted = model in (None, letter.model) and reason in (None, letter.reason)
                if wanted and letter.topic == topic and PROVISIONAL not in _headers(record):
                    if letter.key not in self.letters:
                        self._examples[letter.reason].append((letter.key, record))
                    self.letters[letter.key] = letter
            elif len(about := _headers(record)) == 1 and (name := next(iter(about))) in marked:
                marked[Marker(name)].add(about[name])
            else:
                self.foreign += 1
        self._unmarked = self._arrived(marked[Marker.RESENDING] - marked[Marker.RESENT])
        self._resent = marked[Marker.RESENT] | self._unmarked

    def summaries(self, decoder: Decoder) -> dict[str, Summary]:
        """Count the letters by reason, the commonest first."""
        by_reason: dict[str, list[Letter]] = {}
        for letter in self.letters.values():
            by_reason.setdefault(letter.reason, []).append(letter)
        return {
            reason: Summary(
                waiting=sum(map(self._is_waiting, letters)),
                resent=sum(map(self._was_resent, letters)),
                truncated=sum(letter.truncated for letter in letters),
                examples=[self._example(letter, decoder) for letter in letters[-EXAMPLES:]],
            )
            for reason, letters in sorted(by_reason.items(), key=lambda item: -len(item[1]))
        }

    def resend(self) -> int:
        """Send the waiting letters' records back to their topic, and count the records.

        1. Each letter is marked as `resending`.
        2. Each record is sent, with its id and its recipients in headers.
        3. Each letter is marked as `resent`.

        After a crash, a letter with only the first mark is looked for in the topic itself.
        """
        self._check_resendable()
        waiting: dict[str, list[Letter]] = {}
        for letter in filter(self._is_waiting, self.letters.values()):
            waiting.setdefault(letter.id, []).append(letter)
        with closing(self._brokers.sink()) as sink:
            self._mark(sink, Marker.RESENT, self._unmarked)
            self._mark(sink, Marker.RESENDING, _keys(waiting.values()))
            sent = self._send(sink, waiting) if waiting else {}
            self._mark(sink, Marker.RESENT, _keys(sent.values()))
        self._resent.update(_keys(sent.values()))
        return len(sent)

    def _example(self, letter: Letter, decoder: Decoder) -> Letter:
        record = dict(self._examples[letter.reason]).get(letter.key)
        if record and not letter.truncated:
            original = replace(record, topic=letter.topic, headers=original_headers(record))
            with suppress(Unavailable):  # The counts need no registry.
                if isinstance(event := decoder.decode([original], labelled=True)[0], dict):
                    return replace(letter, event=event)
        return letter

    def _was_resent(self, letter: Letter) -> bool:
        """A marker with a bare id is of a record that was re-sent for everyone."""
        return letter.key in self._resent or letter.id in self._resent

    def _is_waiting(self, letter: Letter) -> bool:
        return not (letter.truncated or self._was_resent(letter))

    def _arrived(self, keys: set[str]) -> set[str]:
        """Tell which of the letters that a crash left half-marked did reach the topic."""
        found: set[str] = set()
        for record in self._brokers.read(self._topic) if keys else ():
            if id := _headers(record).get(RESENT_FROM):
                named = [value or b"" for name, value in record.headers if name == RESENT_FOR]
                found.update(_key(id, self._topic, to.decode(errors="replace")) for to in named)
                found.add(id)
        return found & keys

    def _send(self, sink: Sink, waiting: Mapping[str, list[Letter]]) -> dict[str, list[Letter]]:
        """Read the letters again, so that their contents are never all in memory."""
        sent: dict[str, list[Letter]] = {}
        for record in self._brokers.read(self.letters_topic):
            letter = Letter.of(record)
            if letter and letter.id not in sent and letter in waiting.get(letter.id, ()):
                sent[letter.id] = waiting[letter.id]
                headers = [
                    *original_headers(record),
                    *(header for header in record.headers if header[0] == FIRST_PLACE),
                    (RESENT_FROM, letter.id.encode()),
                    *((RESENT_FOR, str(each.recipient).encode()) for each in sent[letter.id]),
                ]
                sink.send(self._topic, record.key, record.value, headers)
        sink.flush()
        return sent

    def _mark(self, sink: Sink, marker: Marker, keys: Iterable[str]) -> None:
        for key in map(str.encode, keys):
            sink.send(self.letters_topic, key, b"", [(marker.value, key)])
        sink.flush()

    def _check_topics(self) -> None:
        if self._brokers.partitions(self.letters_topic):
            return
        if (source := self._topic.removesuffix(topic_for(""))) != self._topic:
            raise StreamNBError(f"name the topic that the records came from: --topic {source}")
        if not self._brokers.partitions(self._topic):
            raise StreamNBError(f"there is no topic {self._topic}")
        if self.letters_topic != topic_for(self._topic):
            raise StreamNBError(f"there is no topic {self.letters_topic}")

    def _check_resendable(self) -> None:
        if not self._brokers.partitions(self._topic):
            raise StreamNBError(f"there is no topic {self._topic}")
        if self._brokers.is_compacted(self._topic):
            raise StreamNBError(
                f"{self._topic} is compacted, so a re-sent record would replace any newer one "
                "with its key; have its producer send the current records again"
            )


def _key(id: str, topic: str, recipient: str) -> str:
    return f"{id} {topic} {recipient}"


def _keys(groups: Iterable[list[Letter]]) -> list[str]:
    return [letter.key for letters in groups for letter in letters]


def _headers(record: Record) -> dict[str, str]:
    return {name: (value or b"").decode(errors="replace") for name, value in record.headers}
