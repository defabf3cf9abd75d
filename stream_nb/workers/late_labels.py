"""Labels that carry only an id: match each to its scored event, or let it wait for that."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stream_nb.counts.scopes import scope_name
from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.kernels.ledger import CANCEL
from stream_nb.learning import remembered
from stream_nb.learning.labels import Details, LabelBatch, Labelled
from stream_nb.learning.trainer import Trainer
from stream_nb.spec import milliseconds
from stream_nb.store.protocol import Commit
from stream_nb.store.schema import WAITING, record_key
from stream_nb.transport.files.source import RowRecord
from stream_nb.transport.protocol import Record
from stream_nb.workers.headers import essential, with_origin
from stream_nb.workers.intake import Intake

K = TypeVar("K")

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
    time: int | None = None


class Waits(NamedTuple):
    """What a commit does to the labels that wait, each named `<topic>:<partition>:<offset>`."""

    expected: Mapping[str, str]
    changed: Mapping[str, str | None]  # None ends a wait.

    def add_to(self, commit: Commit) -> None:
        commit.expect(WAITING, self.expected)
        commit.put(WAITING, self.changed)


NO_WAITS = Waits({}, {})


class LateLabels:
    """A label waits in the store, committed with its offset, so it neither blocks nor gets lost.

    Each learner reviews the labels from its own topics. A file's rows cannot wait, since no
    learner would come back for them. No scope may take more room than it leaves to the others.
    """

    def __init__(self, trainer: Trainer, intake: Intake) -> None:
        self._trainer, self._intake = trainer, intake
        self._by_scope = Counter[str]()  # labels that waited at the last review, or began to since

    def match(self, labels: LabelBatch) -> tuple[LabelBatch, Waits]:
        """Give the labels that can be learned now, and the waits of the others."""
        if not (self._trainer.reader.spec.remember and any(each.bare for each in labels.details)):
            return labels, NO_WAITS
        rows, waiting = dict(enumerate(labels.rows())), dict[str, str | None]()
        late = {index: row for index, row in rows.items() if self._needs_its_event(row)}
        matched, room = self._matched(late), MOST_WAITING - self._trainer.store.size(WAITING)
        for index, row in late.items():
            if index not in matched and not row.origin.action:
                self._let_wait(rows.pop(index), waiting, room)
        cancelled = (row.origin for row in late.values() if row.origin.action == CANCEL)
        waiting |= {record_key(at.topic, at.partition, at.offset): None for at in cancelled}
        return LabelBatch.of(list((rows | matched).values())), Waits({}, waiting)

    def review(self, topics: Collection[str]) -> Iterator[tuple[LabelBatch, Waits]]:
        """Yield the labels that have met their events, and the end of their waits."""
        trainer, prefixes = self._trainer, tuple(f"{topic}:" for topic in topics)
        wait = trainer.reader.spec.label_wait
        if not prefixes:
            return
        by_scope = Counter[str]()
        for page in trainer.store.scan(WAITING):
            ours = {name: _decode(name, page[name]) for name in page if name.startswith(prefixes)}
            matched = self._matched({name: self._labelled(each) for name, each in ours.items()})
            too_early = trainer.clock() - milliseconds(wait)
            done = [name for name in ours if name in matched or ours[name].arrived < too_early]
            if trainer.reader.spec.scope:
                by_scope.update(scope_name(ours[name].id) for name in ours.keys() - done)
            for start in range(0, len(done), AT_ONCE):
                names = done[start : start + AT_ONCE]
                for name in names:
                    if name not in matched:
                        self._give_up(ours[name].record, f"after a wait of {wait}")
                labels = LabelBatch.of([matched[name] for name in names if name in matched])
                yield labels, Waits({name: page[name] for name in names}, dict.fromkeys(names))
        self._by_scope = by_scope

    def _needs_its_event(self, labelled: Labelled) -> bool:
        """Bare labels do, but for retractions and a table's updates under `identity = "id"`."""
        by_id = self._trainer.reader.spec.identity == "id"
        details = labelled.details
        return details.bare and not (by_id and (labelled.label is None or details.unchanged))

    def _matched(self, labels: Mapping[K, Labelled]) -> dict[K, Labelled]:
        """Give the labels for which content can be had, with their remembered events if any."""
        trainer, reader, matched = self._trainer, self._trainer.reader, {}
        ids = {key: str(labelled.event.id) for key, labelled in labels.items()}
        known = remembered.recall(trainer.store, reader.spec, list(ids.values()), trainer.clock())
        for key, labelled in labels.items():
            with suppress(KeyError, BadEvent):  # BadEvent: it was remembered under another spec.
                scored = known[ids[key]]
                time = labelled.details.time or trainer.labels.time(scored.event, is_needed=False)
                details = replace(labelled.details, served=scored.served, bare=False, time=time)
                matched[key] = replace(labelled, event=reader.event(scored.event), details=details)
        counted = trainer.state.counted_ids([id for key, id in ids.items() if key not in matched])
        return {key: labels[key] for key, id in ids.items() if id in counted} | matched

    def _let_wait(self, labelled: Labelled, waiting: dict[str, str | None], room: int) -> None:
        record = labelled.record
        assert record
        if isinstance(record, RowRecord):
            self._give_up(record, "and only a label from Kafka can wait for one")
            return
        kept = replace(record, headers=essential(record.headers, self._intake.decoder.headers))
        about = str(labelled.event.id), labelled.label, kept, self._trainer.clock()
        details = labelled.details
        held = Waiting(*about, details.version, details.rank, details.time)
        text = msgspec.json.encode(held).decode()
        scope = labelled.event.scope or ""
        if len(waiting) >= room:
            self._give_up(record, f"and {MOST_WAITING:,} labels are waiting already")
        elif scope and len(waiting) + self._by_scope[scope] >= room:
            self._give_up(record, "and its scope has its share of the labels that may wait")
        elif len(text) > LARGEST_WAITING:
            self._give_up(record, "and the label's record is too large to wait")
        else:
            waiting[record_key(record.topic, record.partition, record.offset)] = text
            self._by_scope[scope] += 1

    def _labelled(self, waiting: Waiting) -> Labelled:
        event = self._trainer.reader.blank(waiting.id)
        details = Details(waiting.version, waiting.rank, bare=True, time=waiting.time)
        return with_origin(Labelled(event, waiting.label, details), waiting.record)

    def _give_up(self, record: Record, why: str) -> None:
        detail = f"no scored event with this id is remembered, {why}"
        self._intake.refuse(record, BadEvent(Reason.UNMATCHED, detail))


def _decode(name: str, text: str) -> Waiting:
    try:
        return msgspec.json.decode(text, type=Waiting)
    except ValueError:
        where = f"the model's `{WAITING.name}`"
        raise StreamNBError(f"{name!r} in {where} is damaged; delete it") from None
