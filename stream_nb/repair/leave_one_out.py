"""Test a stored model on labels that it may have learned, each with its own counts left out.

The ledger tells what the model counts of an event with an id. For one with none, the stored offsets
and the rows of files do. A label is no fair test where neither can tell.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_nb.batching import batches, size_of
from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.kernels.ledger import HELD
from stream_nb.learning.file_rows import Overlap
from stream_nb.learning.labels import Details, LabelBatch, Labelled, LabelReader
from stream_nb.learning.state import State, StateReader
from stream_nb.model import scores
from stream_nb.model.events import EventReader
from stream_nb.model.quality import Outcome
from stream_nb.store.protocol import Store, now
from stream_nb.store.schema import FIRST_OFFSETS, OFFSETS, partition_key
from stream_nb.transport.protocol import Record
from stream_nb.workers.headers import with_origin

NO_RUN = -1  # No file was read under this name, so all the rows that are stored came earlier.


class Test(NamedTuple):
    content: int  # its index in `State.contents`
    counted_in: str | None  # the class whose counts hold it, if any does


class LeaveOneOut:
    """Tests a stored model, held at one version. It writes nothing."""

    def __init__(self, store: Store) -> None:
        self._first, self._before = store.read_all(FIRST_OFFSETS), store.read_all(OFFSETS)
        replica = store.replica()
        self._after = store.read_all(OFFSETS)
        self.spec, self.predictor = replica.spec, replica.predictor()
        if reason := self.predictor.untrained:
            raise StreamNBError(f"{store.name} cannot be tested: {reason}")
        self.name, self.unknown = store.name, 0  # labels that its spec retires or does not list
        self._state = StateReader(store, replica)
        self._reader = LabelReader(self.spec, replica.tables.classes, remembers=True)

    def read(self, data: dict[str, Any], record: Record | None = None) -> Labelled | None:
        """Read a topic's record or, with no `record`, a file's row. Give None for a bad one."""
        try:
            if record:
                labelled = with_origin(self._reader.read(data), record)
            else:
                time = self._reader.time(data, is_needed=False)
                labelled = replace(self._reader.read_test(data), details=Details(time=time))
        except BadEvent as error:
            self.unknown += error.reason == Reason.UNKNOWN_CLASS
            return None
        details, origin = replace(labelled.details, cells=data), labelled.origin
        return replace(labelled, details=details, origin=origin._replace(run=NO_RUN))

    def judge(self, given: Sequence[Labelled | None]) -> list[Outcome | None]:
        """Give None for each label that would be no fair test."""
        outcomes: list[Outcome | None] = [None] * len(given)
        for tests, scored in self.scored(given):
            rows = [row for i in tests if (row := given[i])]
            predictions = self.predictor.predict_scored([row.event for row in rows], scored)
            for i, row, made in zip(tests, rows, predictions, strict=True):
                outcomes[i] = Outcome.of(str(row.label), made)
        return outcomes

    def scored(
        self, given: Sequence[Labelled | None]
    ) -> Iterator[tuple[dict[int, Test], scores.Scores]]:
        """Yield the fair tests in parts, by their indexes, with their scores in that order.

        A part is of one scope.
        """
        predictor, tables = self.predictor, self.predictor.tables
        labelled = [
            (i, row)
            for i, row in enumerate(given)
            if row and row.label and not predictor.untrained_in(row.event.scope)
        ]
        labelled.sort(key=lambda each: each[1].event.scope or "")
        widest = int(tables.widths.max()) if tables.is_scoped else 0
        for part in batches(labelled, lambda each: size_of(each[1].event.content)):
            for some in scores.batches(part, tables, classes=widest):
                state = self._state.read(LabelBatch.of([r for _, r in some]), now(), judges=False)
                in_files = self._learned_from_files(state)
                alike = defaultdict[tuple[str | None, bool], dict[int, Test]](dict)
                for place, (i, row) in enumerate(some):
                    test = self._test(state, place, row, place in in_files)
                    if test and self._can_leave_out(test):
                        alike[row.event.scope, bool(test.counted_in)][i] = test
                for (scope, _), tests in alike.items():
                    yield tests, self._score(state, tests.values(), scope)

    def _test(self, state: State, i: int, labelled: Labelled, is_in_a_file: bool) -> Test | None:
        """Find what the model counts of this label's event: by the ledger, or else by offset."""
        lookup = state.ledger
        window = state.scope_windows.of(i) if state.scope_windows else state.window
        slot, place = int(lookup.slots[i]), int(state.contents[i])
        if slot < 0:
            has_learned = is_in_a_file or self._has_passed(labelled)
            if window.by_time and (labelled.record or labelled.details.time):
                slice = (labelled.details.time or labelled.origin.timestamp) // window.width
                has_learned = has_learned and slice >= window.horizon
            elif has_learned and window.horizon and not window.by_time:
                return None  # With no id, nothing tells whether a window of events still holds it.
            is_unclear = has_learned is None or labelled.details.bare
            return None if is_unclear else Test(place, labelled.label if has_learned else None)

        entry, held = lookup.entries[slot : slot + 1], int(state.held[slot])
        place = held if place == HELD else place
        if place < 0 or (labelled.details.bare and self.spec.identity != "id"):
            return None
        fingerprints = state.pool.fingerprints
        is_held = entry["label"][0] and fingerprints[place] == fingerprints[held]
        label = state.numbers.names(entry["label"])[0] if is_held else None
        if labelled.record and lookup.positions[slot] >= 0 and label != labelled.label:
            return None  # Another record has replaced or outranked it.
        has_expired = window.length and window.unwrapped(entry["slice"])[0] < window.horizon
        return Test(place, None if has_expired else label)

    def _has_passed(self, labelled: Labelled) -> bool | None:
        """Tell whether a record was learned. None: it was being learned as the model was read."""
        origin = labelled.origin
        name, offset = partition_key(origin.topic, origin.partition), origin.offset
        if not self._first.get(name, 0) <= offset < self._after.get(name, 0):
            return False
        return offset < self._before.get(name, 0) or None

    def _learned_from_files(self, state: State) -> set[int]:
        """Find the rows with no id that were learned, unless they match only by chance."""
        overlap, events = Overlap().including(state.file_rows), self.predictor.tables.classes
        if state.file_rows and overlap.is_more_than_chance(sum(events.values())):
            return set(state.file_rows.shared.tolist())
        return set()

    def _can_leave_out(self, test: Test) -> bool:
        if not test.counted_in:
            return True
        events = self.predictor.tables.classes.get(test.counted_in, 0)
        return self.spec.formula.reversible and events > (0 if self.spec.multilabel else 1)

    def _score(self, state: State, tests: Iterable[Test], scope: str | None) -> scores.Scores:
        """Score tests that are all counted, or all not."""
        predictor, (places, classes) = self.predictor, zip(*tests, strict=True)
        tables = predictor.tables
        bag = tables.unpack(state.pool.pack(np.array(places)), learn=False)
        if scope:
            bag = tables.within(bag, tables.scope_numbers([scope] * len(places)))
        if not classes[0]:
            return predictor.function.scores(bag)
        own = [(tables.ranks[tables.columns[label]], 1) for label in classes]
        return predictor.function.scores(bag, np.array(own))


def checked_row(reader: EventReader, row: dict[str, Any]) -> dict[str, Any]:
    """Give a file's row back, or raise `BadEvent` if it is no labelled event."""
    reader.event(row)
    reader.label(row)
    return row
