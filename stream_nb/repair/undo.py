"""Find the labels to take back in a topic, and send the records that do it.

Each record sent is a copy of an earlier one, so any learner reads it as it read the original,
whatever its spec, format and envelope. A header says what to do with it, and another names the
original's place.

- `cancel`: take the event out of the counts if this record is what they hold of it.
- `reset`: the same for a good record that may have inherited something from a bad one.
- `restore`: learn this record again, ranked as it was at first.

Partitions are learned in any order. So each one that holds a bad record gets its cancellation,
followed by all the good records: whichever comes last leaves the event as those alone would.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import dropwhile
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_nb.batching import batches
from stream_nb.counts.scopes import hashed, own_name, unqualified, within
from stream_nb.errors import BadEvent, StreamNBError
from stream_nb.kernels.ledger import CORRECTED, REPLACED
from stream_nb.learning.labels import Labelled, LabelReader
from stream_nb.repair.forget import ledger_pages
from stream_nb.repair.labels_topic import Selection, decoded
from stream_nb.serde import Decoder
from stream_nb.spec import Spec
from stream_nb.store.protocol import Store
from stream_nb.store.schema import OFFSETS, partition_key, topic_of
from stream_nb.transport.kafka import Kafka
from stream_nb.transport.protocol import Record
from stream_nb.workers.headers import (
    CANCEL,
    FIRST_PLACE,
    RESENT_FOR,
    RESET,
    RESTORE,
    UNDO,
    first_place,
    undo_step,
    with_origin,
)
from stream_nb.workers.intake import read_or_cancel
from stream_nb.workers.positions import can_subtract

FirstPlace = tuple[int, int, int]  # an original's timestamp, partition and offset


class History(Struct, gc=False):
    """What a topic says about one event, and the records that take some of that back."""

    labels: dict[FirstPlace, Labelled] = {}  # each with a record that holds it
    bad: set[FirstPlace] = set()
    logs: dict[int, list[tuple[FirstPlace, bytes | None]]] = {}  # by partition, with each undo step

    def add(self, labelled: Labelled, *, is_selected: bool) -> None:
        assert labelled.record
        place, step = first_place(labelled.record), undo_step(labelled.record)
        self.labels.setdefault(place, labelled)
        # A re-sent record with no id has counted in its original's stead, and is cancelled there.
        partition = labelled.record.partition if labelled.event.id else labelled.origin.partition
        self.logs.setdefault(partition, []).append((place, step))
        if is_selected or step == CANCEL:
            self.bad.add(place)

    @property
    def good(self) -> list[FirstPlace]:
        """The records that are not bad, in the order in which they were made."""
        good = [place for place in self.labels if place not in self.bad]
        if len({place[1] for place in good}) < 2:
            return good
        times = _ranking_times(good)
        return sorted(good, key=lambda place: (times[place], *place[1:]))

    @property
    def standing(self) -> set[FirstPlace]:
        """The bad records that have yet to be cancelled."""
        return {place for partition in self.logs for place in self._standing(partition)}

    def repairs(self) -> Iterator[Record]:
        """Give the records that are still to be sent, each with its partition."""
        good, times = self.good, _ranking_times(self.labels)
        resets = [at for at in good if _inherits(self.labels[at]) or times[at] > at[0]]
        for partition in self.logs:
            standing = self._standing(partition)
            if standing:
                yield from (self._copy(place, RESET, partition) for place in resets)
                yield from (self._copy(place, CANCEL, partition) for place in reversed(standing))
            unrestored = good if standing else self._unrestored(partition, good)
            yield from (self._copy(place, RESTORE, partition) for place in unrestored)

    def _standing(self, partition: int) -> list[FirstPlace]:
        standing: dict[FirstPlace, None] = {}
        for place, step in self.logs[partition]:
            if step == CANCEL:
                standing.pop(place, None)
            elif place in self.bad:
                standing[place] = None
        return list(standing)

    def _unrestored(self, partition: int, good: list[FirstPlace]) -> list[FirstPlace]:
        """Give the good records from the first that is missing after the last cancellation.

        Earlier ones are not sent twice: one with only an id would take a later one's content.
        """
        since: set[FirstPlace] = set()
        for place, step in reversed(self.logs[partition]):
            if step in (CANCEL, RESET):
                return list(dropwhile(since.__contains__, good))
            since.add(place)
        return []

    def _copy(self, place: FirstPlace, step: bytes, partition: int) -> Record:
        record = self.labels[place].record
        assert record
        ours = FIRST_PLACE, RESENT_FOR, UNDO
        headers = [header for header in record.headers if header[0] not in ours]
        headers += [(UNDO, step), (FIRST_PLACE, b"%d:%d:%d" % place)]
        return replace(record, partition=partition, headers=headers)


def _ranking_times(places: Iterable[FirstPlace]) -> dict[FirstPlace, int]:
    """To the ledger, a record is no older than those before it in its partition."""
    latest, times = dict[int, int](), {}
    for place in sorted(places, key=lambda place: place[1:]):
        timestamp, partition, _ = place
        times[place] = latest[partition] = max(timestamp, latest.get(partition, timestamp))
    return times


def _inherits(labelled: Labelled) -> bool:
    """Tell whether the entry that a label leaves depends on the one that it replaces."""
    details = labelled.details
    return details.bare or labelled.origin.backfill or bool(details.unchanged) or not labelled.label


class Preview(Struct):
    topic: str
    labels: int = 0  # that will be taken back
    classes: dict[str, int] = {}  # those labels, commonest first
    retractions: int = 0  # among them
    restored: int = 0  # events that keep or go back to another record
    removed: int = 0  # events that have no other
    unrestorable: list[str] = []  # the ids of those that had a label from elsewhere before
    already_undone: int = 0
    records: int = 0  # to send
    warnings: list[str] = []


class Undo:
    """It reads the topic twice, so that it holds only the records of the events concerned."""

    def __init__(
        self,
        brokers: Kafka,
        topic: str,
        store: Store,
        decoder: Decoder,
        selection: Selection,
        scope: str | None = None,
    ) -> None:
        self._brokers, self._topic, self._store = brokers, topic, store
        self._decoder, self._selection, self._scope = decoder, selection, scope
        self._spec = store.meta().spec
        self._reader = LabelReader(self._spec, store.classes(), remembers=True)
        self._histories: dict[str | FirstPlace, History] = {}  # by id, or by place if there is none
        self._read_to: dict[int, int] = {}
        self._oldest: dict[int, int] = {}
        self._seen = self._unreadable = self._beyond_reach = self._foreign = 0
        self._check_topic()
        self._find()
        if any(isinstance(id, str) for id in self._histories):
            self._gather()

    def preview(self) -> Preview:
        spec, shown = self._spec, Preview(self._topic)
        labels, leaving = Counter[str | None](), dict[str, History]()
        for id, history in self._histories.items():
            standing = [history.labels[place] for place in history.standing]
            labels.update(labelled.label for labelled in standing)
            shown.already_undone += len(history.bad) - len(standing)
            others = {_key(history.labels[place], spec) for place in history.good}
            concerned = {_key(labelled, spec) for labelled in standing}
            shown.restored += len(concerned & others)
            shown.removed += len(concerned - others)
            if isinstance(id, str) and concerned - others:
                leaving[id] = history
            shown.records += sum(1 for _ in history.repairs())
        shown.labels, shown.retractions = labels.total(), labels.pop(None, 0)
        classes = spec.by_name({str(k): n for k, n in labels.items()})
        ids = self._labelled_elsewhere(leaving) if leaving else []
        if self._scope:
            classes, ids = within(self._scope, classes), [own_name(id) for id in ids]
        elif spec.scope:
            ids = list(map(id_in_scope, ids))
        shown.classes, shown.unrestorable = dict(Counter(classes).most_common()), ids
        shown.warnings = list(self._warnings(shown))
        return shown

    def send(self) -> int:
        """Send the records, and count them.

        A good label that has arrived since the topic was read may have lost to a bad one. So the
        end of the topic is then read again, and any such label is restored too.
        """
        sent = self._send_repairs()
        if sent and self._read_to:
            self._gather()
            sent += self._send_repairs()
        return sent

    def _check_topic(self) -> None:
        if not self._brokers.partitions(self._topic):
            raise StreamNBError(f"there is no topic {self._topic}")
        if self._brokers.is_compacted(self._topic):
            raise StreamNBError(
                f"{self._topic} is compacted, so it does not keep what a label replaced; "
                "have its producer send the right records again"
            )

    def _find(self) -> None:
        """Note the ids of the selected labels, and the whole of those that have none."""
        selection = self._selection

        def in_span() -> Iterator[Record]:
            for record in self._brokers.read(self._topic):
                self._oldest.setdefault(record.partition, record.offset)
                if selection.covers(first_place(record)[0] if record.headers else record.timestamp):
                    self._seen += 1
                    yield record

        for record, data in decoded(in_span(), self._decoder, self._spec):
            scope, shard = self._scope_of(data or {}), self._spec.own_shard
            if scope and self._scope not in (None, scope):
                continue
            is_selected = data is not None and selection.has_values(record, data, self._decoder)
            if scope and shard and not shard.keeps(scope):
                self._foreign += is_selected
                continue
            labelled = self._read(record, data, is_selected) if data and is_selected else None
            if data is None or (is_selected and not labelled):
                self._unreadable += 1
            elif labelled and labelled.key(self._spec) is None and not can_subtract(self._spec):
                self._beyond_reach += 1
            elif labelled and labelled.event.id:
                self._histories.setdefault(labelled.event.id, History())
            elif labelled:
                history = self._histories.setdefault(first_place(record), History())
                history.add(labelled, is_selected=True)

    def _gather(self) -> None:
        """Add the records of those ids to their histories, going on from the last call."""
        selection, id_of = self._selection, self._reader.events.id

        def unread() -> Iterator[Record]:
            for record in self._brokers.read(self._topic, start=dict(self._read_to)):
                self._read_to[record.partition] = record.offset + 1
                yield record

        for record, data in decoded(unread(), self._decoder, self._spec):
            try:
                history = self._histories.get(id_of(data) or "") if data else None
            except BadEvent:
                continue
            if data and history:
                is_in_span = selection.covers(first_place(record)[0])
                is_selected = is_in_span and selection.has_values(record, data, self._decoder)
                if labelled := self._read(record, data, is_selected or undo_step(record) == CANCEL):
                    history.add(labelled, is_selected=is_selected)

    def _scope_of(self, data: dict[str, Any]) -> str | None:
        try:
            return self._reader.events.any_scope(data) if self._spec.scope else None
        except BadEvent:  # It counts among those that cannot be read.
            return None

    def _read(self, record: Record, data: dict[str, Any], is_bad: bool) -> Labelled | None:
        self._reader.names.classes.clear()  # The limit on classes is the learners' to apply.
        try:
            return with_origin(read_or_cancel(self._reader.read, data, is_bad), record)
        except BadEvent:
            return None

    def _labelled_elsewhere(self, leaving: Mapping[str, History]) -> list[str]:
        """Name the events that had a label before this topic gave them one, as from a file.

        The ledger does not keep that label. It shows that there was one: it still stands if the
        bad label is not learned yet, and otherwise the entry is marked as having replaced another.
        """
        tags, entries = hashed(list(leaving)).astype(np.uint32), defaultdict(list)
        for page in ledger_pages(self._store, self._store.meta()):
            for entry in page[np.isin(page["id"], tags)]:
                entries[int(entry["id"])].append(entry)
        learned, has_other_sources = self._store.read_all(OFFSETS), self._has_other_sources()
        found = []
        for (id, history), tag in zip(leaving.items(), tags.tolist(), strict=True):
            records = filter(None, [history.labels[place].record for place in history.standing])
            is_learned = all(
                r.offset < learned.get(partition_key(r.topic, r.partition), 0) for r in records
            )
            # Of several records in the topic, one may have replaced only another.
            is_telling = has_other_sources or len(history.labels) == 1
            bad, ours = ({place[0] for place in each} for each in (history.bad, history.labels))
            for entry in entries[tag]:
                timestamp = int(entry["time"]) >> 16
                has_replaced = timestamp in bad and entry["flags"] & (REPLACED | CORRECTED)
                still_stands = entry["label"] and timestamp not in ours and not is_learned
                if (has_replaced and is_telling) or still_stands:
                    found.append(id)
                    break
        return found

    def _has_other_sources(self) -> bool:
        sources = {topic_of(place) for place in self._store.read_all(OFFSETS)}
        return bool(sources - {self._topic}) or any(self._oldest.values())

    def _send_repairs(self) -> int:
        by_partition: dict[int, list[Record]] = {}
        for id, history in list(self._histories.items()):
            for record in history.repairs():
                by_partition.setdefault(record.partition, []).append(record)
            if not isinstance(id, str):  # Nothing that arrives later can be about that event.
                del self._histories[id]
        for partition, records in by_partition.items():
            with closing(self._brokers.sink(partition)) as sink:
                for some in batches(records, lambda record: len(record.value or b"")):
                    keys, values = [r.key for r in some], [r.value for r in some]
                    sink.send_many(self._topic, keys, values, [r.headers for r in some])
                sink.flush()
        return sum(map(len, by_partition.values()))

    def _warnings(self, shown: Preview) -> Iterator[str]:
        spec, name = self._spec, self._store.name
        if self._seen and self._unreadable == self._seen:
            raise StreamNBError(
                f"none of the {self._seen:,} records can be read under the spec of {name}. Give "
                "the learners' --model, --envelope, --map and --schema-registry."
            )
        for path in sorted(self._selection.unseen) if self._seen else ():
            yield f"No record in that time has {path!r}."
        if self._foreign:
            yield (
                f"{self._foreign:,} such records belong to other shards, and are left alone. "
                "Run this again with each shard's --model."
            )
        if self._beyond_reach:
            yield (
                f"{self._beyond_reach:,} labels have no id, and cannot be found in a window of "
                "events. They stay until they leave the window."
            )
        if not shown.labels:
            return
        if isinstance(spec.window, int):
            yield "In a window of events, restored labels count as new, and expired ones are gone."
        if not spec.formula.reversible:
            yield f"{spec.variant} corrects its counts, but its weights keep what they learned."


def id_in_scope(id: str) -> str:
    """Spell a qualified id for a message that may be about several scopes."""
    scope, own = unqualified(id)
    return f"{own} in {scope}"


def _key(labelled: Labelled, spec: Spec) -> str | None:
    return labelled.key(spec) if spec.corrections else str(labelled.origin.offset)
