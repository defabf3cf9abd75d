"""Labels that carry only an id: match each to its scored event, or let it wait for that."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.kernels.ledger import CANCEL
from stream_nb.learning import remembered
from stream_nb.learning.labels import Labelled
from stream_nb.learning.trainer import Trainer
from stream_nb.model.events import Event
from stream_nb.spec import milliseconds
from stream_nb.store.protocol import Commit
from stream_nb.store.schema import WAITING
from stream_nb.transport.files.source import RowRecord
from stream_nb.transport.protocol import Record
from stream_nb.workers.headers import essential
from stream_nb.workers.intake import Intake
from stream_nb.workers.learner.origin import note_origin

MOST_WAITING = 100_000
LARGEST_WAITING = 10_000  # bytes
AT_ONCE = 256


class Waiting(Struct, omit_defaults=True):
    """A label as it waits in the store."""

    id: str
    label: str | None
    record: Record
    arrived: int
    version: int | float | None = None
    rank: int = 0


class LateLabels:
    """A label waits in the store, committed with its offset, so it neither blocks nor gets lost.

    Each learner reviews the labels from its own topics. A file's rows cannot wait, since no
    learner would come back for them.
    """

    def __init__(self, trainer: Trainer, intake: Intake) -> None:
        self._trainer, self._intake = trainer, intake

    def match(self, labels: list[Labelled]) -> tuple[list[Labelled], Callable[[Commit], None]]:
        """Give the labels that can be learned now, and what makes a commit keep the others."""
        spec, waiting = self._trainer.reader.spec, dict[str, str | None]()
        late = list(filter(self._needs_its_event, labels)) if spec.remember else []
        if late:
            unmatched, room = self._fill_in(late), MOST_WAITING - self._trainer.store.size(WAITING)
            for labelled in unmatched:
                if not labelled.action:
                    self._let_wait(labelled, waiting, room)
            left = {id(labelled) for labelled in unmatched if not labelled.action}
            labels = [labelled for labelled in labels if id(labelled) not in left]
            cancelled = (row for row in late if row.action == CANCEL)
            waiting |= {f"{row.topic}:{row.partition}:{row.offset}": None for row in cancelled}
        return labels, lambda commit: commit.put(WAITING, waiting)

    def review(
        self, topics: Collection[str]
    ) -> Iterator[tuple[list[Labelled], Callable[[Commit], None]]]:
        """Yield the labels that have met their events, and what makes a commit end their wait."""
        trainer, prefixes = self._trainer, tuple(f"{topic}:" for topic in topics)
        wait = trainer.reader.spec.label_wait
        for page in trainer.store.scan(WAITING):
            ours = {name: _decode(name, page[name]) for name in page if name.startswith(prefixes)}
            labels = {name: self._labelled(waiting) for name, waiting in ours.items()}
            left = set(map(id, self._fill_in(list(labels.values()))))
            too_early = trainer.clock() - milliseconds(wait)
            done = [n for n in ours if id(labels[n]) not in left or ours[n].arrived < too_early]
            for start in range(0, len(done), AT_ONCE):
                names = done[start : start + AT_ONCE]
                for name in names:
                    if id(labels[name]) in left:
                        self._give_up(ours[name].record, f"after a wait of {wait}")
                matched = [labels[name] for name in names if id(labels[name]) not in left]
                yield matched, partial(_end_the_wait, {name: page[name] for name in names})

    def _needs_its_event(self, labelled: Labelled) -> bool:
        """Bare labels do, but for retractions and a table's updates under `identity = "id"`."""
        by_id = self._trainer.reader.spec.identity == "id"
        return labelled.bare and not (by_id and (labelled.label is None or labelled.unchanged))

    def _fill_in(self, labels: Sequence[Labelled]) -> list[Labelled]:
        """Give each label its remembered event. Return those for which no content can be had."""
        trainer, reader = self._trainer, self._trainer.reader
        ids = [str(labelled.event.id) for labelled in labels]
        known = remembered.recall(trainer.store, reader.spec, ids, trainer.clock())
        for labelled, id in zip(labels, ids, strict=True):
            with suppress(KeyError, BadEvent):  # BadEvent: it was remembered under another spec.
                labelled.event = reader.event(known[id].event)
                labelled.served, labelled.bare = known[id].served, False
        bare = [labelled for labelled in labels if labelled.bare]
        counted = trainer.state.counted_ids([str(labelled.event.id) for labelled in bare])
        return [labelled for labelled in bare if labelled.event.id not in counted]

    def _let_wait(self, labelled: Labelled, waiting: dict[str, str | None], room: int) -> None:
        record = labelled.record
        assert record
        if isinstance(record, RowRecord):
            self._give_up(record, "and only a label from Kafka can wait for one")
            return
        kept = replace(record, headers=essential(record.headers))  # Others may hold secrets.
        about = str(labelled.event.id), labelled.label, kept, self._trainer.clock()
        text = msgspec.json.encode(Waiting(*about, labelled.version, labelled.rank)).decode()
        if len(waiting) >= room:
            self._give_up(record, f"and {MOST_WAITING:,} labels are waiting already")
        elif len(text) > LARGEST_WAITING:
            self._give_up(record, "and the label's record is too large to wait")
        else:
            waiting[f"{record.topic}:{record.partition}:{record.offset}"] = text

    def _labelled(self, waiting: Waiting) -> Labelled:
        event = Event(waiting.id, [None] * len(self._trainer.reader.spec.fields))
        labelled = Labelled(event, waiting.label, version=waiting.version, rank=waiting.rank)
        labelled.bare = True
        return note_origin(labelled, waiting.record)

    def _give_up(self, record: Record, why: str) -> None:
        detail = f"no scored event with this id is remembered, {why}"
        self._intake.refuse(record, BadEvent(Reason.UNMATCHED, detail))


def _end_the_wait(entries: Mapping[str, str], commit: Commit) -> None:
    commit.expect(WAITING, entries)
    commit.put(WAITING, dict.fromkeys(entries))


def _decode(name: str, text: str) -> Waiting:
    try:
        return msgspec.json.decode(text, type=Waiting)
    except ValueError:
        where = f"the model's `{WAITING.name}`"
        raise StreamNBError(f"{name!r} in {where} is damaged; delete it") from None
