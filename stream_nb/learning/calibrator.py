"""Keep a model's calibration up to date from a bounded sample of what it learned."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from stream_nb.fields.events import EventReader
from stream_nb.learning.ledger import entry_of
from stream_nb.learning.lessons import Move
from stream_nb.model.calibration import Calibration, Trials
from stream_nb.model.class_mix import represents
from stream_nb.model.scores import Scores, batches
from stream_nb.store.protocol import LEDGER, Store, Values, Write
from stream_nb.store.replica import META, Replica

SAMPLE = 10_000  # events, while they fit in the next two limits
SAMPLE_BYTES = 4_000_000
SAMPLE_SCORES = 300_000  # events × classes
SMALLEST_SAMPLE = 2000  # whatever those limits say
LATEST_TESTS = 2000  # for a variant that descends, whose older tests describe a weaker model
LEAST_TRIALS = 200
LARGEST_EVENT = 32_000  # bytes; larger events stay out of the sample
SAMPLE_SLACK = 0.05  # in the mix of classes; learners that share a topic each see only a part
STORED_SLACK = 0.1  # wider, so that a fit is not withdrawn for a small change


class Sampled(msgspec.Struct, gc=False):
    content: bytes
    label: str
    slice: int
    key: str | None


class Calibrator:
    """Samples evenly from all the events that count, and scores each as if it were not learned.

    Unlike testing before learning, that works on input sorted by label. A variant that descends
    cannot take an event out of its weights, so it is judged on its latest tests instead. The sample
    stays in memory, and so knows nothing of earlier runs; only the fit is stored.
    """

    def __init__(self) -> None:
        self.unfitted = 0  # moves since the last fit
        self._sample: list[Sampled] = []
        self._room, self._bytes, self._offered = SAMPLE, 0, 0
        self._horizon = 0
        self._tests: deque[tuple[Trials, Counter[str]]] = deque()  # each with its labels
        self._random = np.random.default_rng(0)

    def observe(self, moves: Sequence[Move], horizon: int) -> None:
        """Take moves that were written into the reservoir."""
        self.unfitted += len(moves)
        if horizon != self._horizon:
            self._horizon = horizon
            self._keep([sampled for sampled in self._sample if sampled.slice >= horizon])
        added = [move for move in moves if move.sign > 0]
        places = self._random.integers(self._offered + 1 + np.arange(len(added)))
        self._offered += len(added)
        for move, place in zip(added, places.tolist(), strict=True):
            if len(self._sample) < self._room:
                place = len(self._sample)
            if place < self._room:
                content = msgspec.json.encode(move.lesson.event.content)
                if len(content) <= LARGEST_EVENT:
                    self._put(place, Sampled(content, move.label, move.slice, move.key))
        if self._bytes > SAMPLE_BYTES:
            self._shrink(int(0.9 * len(self._sample) * SAMPLE_BYTES / self._bytes))

    def observe_tests(self, trials: Trials, moves: Sequence[Move]) -> None:
        self._tests.append((trials, Counter(move.label for move in moves if move.sign > 0)))
        while sum(len(test.right) for test, _ in self._tests) > LATEST_TESTS:
            self._tests.popleft()

    def refit(self, store: Store, replica: Replica) -> None:
        """Store a new fit, unless the stored one rests on clearly more and is not outgrown.

        Where no new fit can be made, withdraw one that is outgrown.
        """
        self.unfitted = 0
        classes, stored = replica.tables.classes, replica.calibration
        if len(classes) < 2:
            return
        outgrown = stored is not None and _is_outgrown(stored, classes)
        parts = self._trials(store, replica)
        size, least = sum(len(part.right) for part in parts), LEAST_TRIALS
        if stored and stored.holds_for(replica.spec) and not outgrown:
            least = max(least, stored.trials // 2)
        expect: Values = {META: {"epoch": replica.epoch}}
        if size >= least:
            fit = msgspec.json.encode(Calibration.fit(replica.spec, Trials.join(parts), classes))
            store.write(Write(expect, put={META: {"calibration": fit.decode()}}))
        elif outgrown:
            expect[META]["calibration"] = replica.meta["calibration"]  # Another learner's may come.
            store.write(Write(expect, put={META: {"calibration": None}}))

    def _trials(self, store: Store, replica: Replica) -> list[Trials]:
        """Give the trials to fit on, or none if their classes do not represent the model's."""
        labels: Counter[str] = Counter()
        if replica.spec.traits.descends:
            parts = [trials for trials, _ in self._tests]
            for _, tested in self._tests:
                labels.update(tested)
        else:
            parts = self._leave_each_out(store, replica)
            labels.update(sampled.label for sampled in self._sample)
        return parts if represents(labels, replica.tables.classes, SAMPLE_SLACK) else []

    def _leave_each_out(self, store: Store, replica: Replica) -> list[Trials]:
        if len(self._sample) < LEAST_TRIALS:
            return []
        self._shrink(SAMPLE_SCORES // len(replica.tables.columns))
        ledger = store.read({LEDGER: [s.key for s in self._sample if s.key]})[LEDGER]

        def still_counts(sampled: Sampled) -> bool:
            entry = entry_of(ledger[sampled.key]) if sampled.key else None
            moved = entry and (entry.label, entry.slice) != (sampled.label, sampled.slice)
            return not moved and sampled.label in replica.tables.classes

        self._keep(list(filter(still_counts, self._sample)))
        reader, parts = EventReader(replica.spec), []
        for batch in batches(self._sample, replica.tables, most=256):
            contents = (msgspec.json.decode(sampled.content) for sampled in batch)
            events = [reader.event(dict(zip(reader.spec.fields, c, strict=True))) for c in contents]
            labels = [sampled.label for sampled in batch]
            parts.append(Trials.of(Scores(replica.spec, replica.tables, events, labels), labels))
        return parts

    def _put(self, place: int, sampled: Sampled) -> None:
        self._bytes += len(sampled.content)
        if place == len(self._sample):
            self._sample.append(sampled)
        else:
            self._bytes -= len(self._sample[place].content)
            self._sample[place] = sampled

    def _shrink(self, room: int) -> None:
        """Make the reservoir smaller for good. Dropping at random keeps the sample even."""
        self._room = min(self._room, max(room, SMALLEST_SAMPLE))
        while len(self._sample) > self._room:
            self._bytes -= len(self._sample.pop(self._random.integers(len(self._sample))).content)

    def _keep(self, sample: list[Sampled]) -> None:
        self._offered = self._offered * len(sample) // max(len(self._sample), 1)
        self._sample, self._bytes = sample, sum(len(sampled.content) for sampled in sample)


def _is_outgrown(fit: Calibration, classes: Mapping[str, int]) -> bool:
    """Tell whether the model has more than doubled since the fit, or has other classes now."""
    if sum(classes.values()) > 2 * fit.events:
        return True
    return bool(fit.classes) and not represents(fit.classes, classes, STORED_SLACK)
