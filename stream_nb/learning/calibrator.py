"""Keep a model's calibration up to date from a bounded sample of what it learned."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from stream_nb.learning.ledger import entry_of
from stream_nb.learning.lessons import Move
from stream_nb.model.calibration import Fit, Trials
from stream_nb.model.class_mix import represents
from stream_nb.model.events import Event
from stream_nb.model.fitting import Example, finished, fit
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
        while sum(len(test.truth) for test, _ in self._tests) > LATEST_TESTS:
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
        found, least = self._fit(store, replica), LEAST_TRIALS
        if stored and stored.holds_for(replica.spec) and not outgrown:
            least = max(least, stored.trials // 2)
        expect: Values = {META: {"epoch": replica.epoch}}
        if found and found.trials >= least:
            text = msgspec.json.encode(found).decode()
            store.write(Write(expect, put={META: {"calibration": text}}))
        elif outgrown:
            expect[META]["calibration"] = replica.meta["calibration"]  # Another learner's may come.
            store.write(Write(expect, put={META: {"calibration": None}}))

    def _fit(self, store: Store, replica: Replica) -> Fit | None:
        """Give a fit, unless the classes that it would rest on do not represent the model's."""
        spec, classes = replica.spec, replica.tables.classes
        if spec.formula.reversible:
            examples = self._examples(store, replica)
            labels = Counter(sampled.label for sampled in self._sample)
            fits = represents(labels, classes, SAMPLE_SLACK)
            return finished(fit(spec, replica.tables, examples)) if fits else None
        parts, labels = [trials for trials, _ in self._tests], Counter()
        for _, tested in self._tests:
            labels.update(tested)
        fits = any(len(part.truth) for part in parts) and represents(labels, classes, SAMPLE_SLACK)
        return Fit.of(spec, Trials.join(parts), classes) if fits else None

    def _examples(self, store: Store, replica: Replica) -> list[Example]:
        if len(self._sample) < LEAST_TRIALS:
            return []
        self._shrink(SAMPLE_SCORES // len(replica.tables.columns))
        ledger = store.read({LEDGER: [s.key for s in self._sample if s.key]})[LEDGER]

        def still_counts(sampled: Sampled) -> bool:
            entry = entry_of(ledger[sampled.key]) if sampled.key else None
            moved = entry and (entry.label, entry.slice) != (sampled.label, sampled.slice)
            return not moved and sampled.label in replica.tables.classes

        self._keep(list(filter(still_counts, self._sample)))
        events = [Event(None, msgspec.json.decode(sampled.content)) for sampled in self._sample]
        packed = replica.tables.pack(replica.tables.encode(events, True), range(len(events)))
        copies = Counter(zip(packed, (sampled.label for sampled in self._sample), strict=True))
        return [Example(content, label, n) for (content, label), n in copies.items()]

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


def _is_outgrown(fit: Fit, classes: Mapping[str, int]) -> bool:
    """Tell whether the model has more than doubled since the fit, or has other classes now."""
    if sum(classes.values()) > 2 * fit.events:
        return True
    return bool(fit.classes) and not represents(fit.classes, classes, STORED_SLACK)
