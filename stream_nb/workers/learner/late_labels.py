"""Labels that carry only an id: match each to its scored event, or let it wait for that."""

from collections.abc import Callable, Collection, Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.learning import remembered
from stream_nb.learning.lessons import Lesson
from stream_nb.learning.trainer import Trainer
from stream_nb.model.events import Event
from stream_nb.spec import milliseconds
from stream_nb.store.protocol import WAITING, Values, Write, now
from stream_nb.transport.protocol import Record
from stream_nb.workers.headers import essential, first_place
from stream_nb.workers.intake import Intake

MOST_WAITING = 100_000
LARGEST_WAITING = 10_000  # bytes
AT_ONCE = 256


class LateLabel(Struct):
    id: str
    label: str | None
    record: Record
    arrived: int


class LateLabels:
    """A label waits in the store, written with its offset, so it neither blocks nor gets lost.

    Each learner reviews the labels from its own `topics`. None would come back for a file's.
    """

    def __init__(
        self, trainer: Trainer, intake: Intake, topics: Callable[[], Collection[str]]
    ) -> None:
        self._trainer, self._intake, self._topics = trainer, intake, topics

    def match(self, labels: Sequence[LateLabel], write: Write) -> list[Lesson]:
        """Give the lessons of labels whose events are remembered. The others wait, by `write`."""
        if not labels:
            return []
        lessons, unmatched = self._look_up(labels)
        room = MOST_WAITING - self._trainer.store.size(WAITING)
        waiting, topics = write.put.setdefault(WAITING, {}), self._topics()
        for late in unmatched:
            record, text = late.record, _encode(late)
            if record.topic not in topics:
                self._give_up(late, "and only a label from Kafka can wait for one")
            elif len(waiting) >= room:
                self._give_up(late, f"and {MOST_WAITING:,} labels are waiting already")
            elif len(text) > LARGEST_WAITING:
                self._give_up(late, "and the label's record is too large to wait")
            else:
                waiting[f"{record.topic}:{record.partition}:{record.offset}"] = text
        return lessons

    def review(self) -> Iterator[tuple[list[Lesson], Write]]:
        """Yield the lessons of labels that met their events, and the write that ends the wait."""
        spec, prefixes = self._trainer.reader.spec, tuple(f"{topic}:" for topic in self._topics())
        for page in self._trainer.store.scan(WAITING):
            ours = {name: text for name, text in page.items() if name.startswith(prefixes)}
            labels = {name: _decode(name, text) for name, text in ours.items()}
            known = remembered.recall(
                self._trainer.store, spec, [late.id for late in labels.values()]
            )
            too_early = now() - milliseconds(spec.label_wait)
            done = [n for n, late in labels.items() if late.id in known or late.arrived < too_early]
            for start in range(0, len(done), AT_ONCE):
                names = done[start : start + AT_ONCE]
                lessons, unmatched = self._look_up([labels[name] for name in names])
                for late in unmatched:
                    self._give_up(late, f"after a wait of {spec.label_wait}")
                expect: Values = {WAITING: {name: ours[name] for name in names}}
                yield lessons, Write(expect, put={WAITING: dict.fromkeys(names)})

    def _look_up(self, labels: Sequence[LateLabel]) -> tuple[list[Lesson], list[LateLabel]]:
        reader = self._trainer.reader
        known = remembered.recall(self._trainer.store, reader.spec, [late.id for late in labels])
        lessons, unmatched = [], []
        for late in labels:
            try:
                event, served = msgspec.structs.astuple(known[late.id])
                lessons.append(lesson_of(late.record, reader.event(event), late.label, served))
            except (KeyError, BadEvent):  # The second: it was remembered under another spec.
                unmatched.append(late)
        return lessons, unmatched

    def _give_up(self, late: LateLabel, why: str) -> None:
        detail = f"no scored event with this id is remembered, {why}"
        self._intake.refuse(late.record, BadEvent(Reason.UNMATCHED, detail))


def _encode(late: LateLabel) -> str:
    """Keep only the headers that a lesson or a dead letter needs. Others may hold secrets."""
    kept = essential(late.record.headers)
    return msgspec.json.encode(replace(late, record=replace(late.record, headers=kept))).decode()


def _decode(name: str, text: str) -> LateLabel:
    try:
        return msgspec.json.decode(text, type=LateLabel)
    except ValueError:
        raise StreamNBError(f"{name!r} in the model's `{WAITING}` is damaged; delete it") from None


def lesson_of(
    record: Record, event: Event, label: str | None, served: tuple[str | None, float] | None = None
) -> Lesson:
    timestamp, partition, offset = first_place(record)
    return Lesson(event, label, timestamp, record.topic, partition, offset, served)
