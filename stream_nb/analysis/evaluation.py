"""Measure a spec on labelled events, with no services and no stored model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from stream_nb.analysis.thresholds import Guesses
from stream_nb.counts.scopes import own_name
from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.learning.labels import Labelled
from stream_nb.learning.local import LocalModel
from stream_nb.model.predictor import Predictor
from stream_nb.model.quality import Outcome, Quality, RunningQuality
from stream_nb.model.scores import batches
from stream_nb.model.tags.scores import TagScores
from stream_nb.spec import Overrides, Spec

BATCH_SHARE = 0.02  # of the events so far, so that the model is never far behind its tests
LARGEST_BATCH = 512
LEAST_PROBABILITY = 1e-15  # keeps the log loss finite for a class that the model has not met
CURVE_STEP, CURVE_GROWTH = 50, 0.1  # Points are this many events, or this share, apart.
RUNS_PER_CLASS = 3  # A few sorted files may have been joined.


class Point(Struct):
    """Test-then-train accuracy after some events."""

    events: int
    so_far: float
    recent: float  # since the point before


class Report(Quality):
    log_loss: float  # of the calibrated probabilities, over the events that the model could score
    calibrated: bool  # whether the last predictions were
    learned: int  # events in the model at the end
    merged: int  # rows that repeated or corrected an earlier event
    curve: list[Point]
    guesses: Guesses


class Evaluation:
    """Learn with `learn`, and then give a `report`, of those events or of others.

    With a `scope`, every event is learned, and only that scope's are tested.
    """

    def __init__(self, overrides: Overrides, scope: str | None = None) -> None:
        self._model = LocalModel(overrides)
        self.spec = self._model.reader.spec
        self.names = self._model.labels.names
        self.spec.check_scope(scope)
        self._scope, self._tests = scope, _Tests(self.spec, scope)

    def read(self, data: Mapping[str, Any]) -> Labelled:
        """Check an event that is to be learned."""
        return self._model.labels.read(data)

    def read_test(self, data: Mapping[str, Any]) -> Labelled:
        """Check an event that is only to be tested."""
        row = self._model.labels.read_test(data)
        if row.label is None:
            raise BadEvent(Reason.BAD_LABEL, "a retraction has no label to test")
        return row

    def key(self, row: Labelled) -> str | None:
        """Give what a row shares with its repeats and corrections, if it can have any."""
        return row.key(self.spec)

    def learn(
        self,
        rows: Iterable[Labelled],
        *,
        testing: bool,
        batch: int | None = None,
        on_progress: Callable[[int], None] = lambda _: None,
    ) -> None:
        """Learn in order. With `testing`, predict each batch before learning it.

        A fit costs far more than learning does, so the next is made once as many events have come
        as the model then held. All the fits together cost about twice the last.
        """
        done = next_fit = 0
        for part in self._batches(iter(rows), batch):
            if testing:
                predictor = self._model.predictor(calibrated=done >= next_fit)
                if done >= next_fit and predictor.calibration:
                    next_fit = done + predictor.tables.events
                self._tests.add(predictor, self._model.unseen(part))
            self._model.learn_many(part)
            done += len(part)
            on_progress(done)

    def report(self, held_out: Iterable[Labelled] | None = None) -> Report:
        """Measure the finished model on held-out events, or sum up the tests made on the way."""
        tests, predictor = self._tests, self._model.predictor(calibrated=False)
        if not predictor.tables.classes:
            raise StreamNBError("nothing can be measured: there is no event to learn")
        if held_out is not None:
            self._model.settle()
            tests, predictor, rows = (
                _Tests(self.spec, self._scope),
                self._model.predictor(),
                iter(held_out),
            )
            while not predictor.untrained and (part := list(islice(rows, LARGEST_BATCH))):
                tests.add(predictor, part)
        if not tests.scored:
            whose = "its scope" if self.spec.scope else "the model"
            which = f" of the scope {self._scope!r}" if self._scope else ""
            why = f"there is no event{which} to test once {whose} knows two classes"
            raise StreamNBError(f"nothing can be measured: {predictor.untrained or why}")
        return Report(
            **asdict(tests.running.quality()),
            log_loss=tests.loss / tests.scored,
            calibrated=tests.calibrated,
            learned=predictor.tables.events,
            merged=self._model.merged,
            curve=self._tests.curve(),
            guesses=tests.guesses,
        )

    def _batches(self, rows: Iterator[Labelled], size: int | None) -> Iterator[list[Labelled]]:
        size, done = size or self.spec.formula.batch_size, 0
        while part := list(islice(rows, size or min(int(done * BATCH_SHARE) + 1, LARGEST_BATCH))):
            done += len(part)
            yield part


class _Tests:
    """Running sums over predictions of labelled events."""

    def __init__(self, spec: Spec, scope: str | None) -> None:
        self._scope = scope
        self.running = RunningQuality(spec.multilabel, bool(spec.scope and not scope))
        self.guesses = Guesses()  # A threshold holds in every scope, so these are not qualified.
        self.scored, self.loss, self.calibrated = 0, 0.0, False
        self._marks = [(0, 0)]  # events tested, and how many were right

    def add(self, predictor: Predictor, rows: Sequence[Labelled]) -> None:
        by_scope = defaultdict[str | None, list[Labelled]](list)
        for row in rows:
            if self._scope in (None, row.event.scope):
                by_scope[row.event.scope].append(row)
        for scope, theirs in by_scope.items():
            for part in batches(theirs, predictor.tables):
                outcomes = self._outcomes(predictor, part, scope)
                self.running.add([each.own() for each in outcomes] if self._scope else outcomes)
        last, _ = self._marks[-1]
        if self.running.events - last >= max(CURVE_STEP, CURVE_GROWTH * last):
            self._marks.append((self.running.events, self.running.right))

    def curve(self) -> list[Point]:
        """Give the marks as points, with the last stretched to the last event."""
        if not self.running.events:
            return []
        marks = [(0, 0), *self._marks[1:-1], (self.running.events, self.running.right)]
        return [
            Point(events, right / events, (right - right_before) / (events - before))
            for (before, right_before), (events, right) in pairwise(marks)
        ]

    def _outcomes(
        self, predictor: Predictor, rows: Sequence[Labelled], scope: str | None
    ) -> list[Outcome]:
        counted = [str(row.label) for row in rows]
        if predictor.untrained_in(scope):
            return [Outcome(label, None, 0.0) for label in counted]
        labels = [own_name(label) for label in counted] if scope else counted
        events = [row.event for row in rows]
        scores = predictor.scores(events)
        predictions = predictor.predict_scored(events, scores)
        self.scored += len(rows)
        self.calibrated = predictor.calibration is not None
        if isinstance(scores, TagScores):
            self.loss += float(scores.losses(labels).sum())  # over the tags that the model knows
            if self.calibrated:
                self.guesses.add_tags(labels, scores.classes, scores.chances)
            return list(map(Outcome.of, counted, predictions))
        chances = predictor.probabilities(scores)
        columns = {label: column for column, label in enumerate(scores.classes)}

        def chance(event: int, label: str | None) -> float:
            return float(chances[event, columns[label]]) if label in columns else 0.0

        true_chances = [chance(event, label) for event, label in enumerate(labels)]
        self.loss -= float(np.log(np.maximum(true_chances, LEAST_PROBABILITY)).sum())
        if self.calibrated:
            chosen, confidence = predictor.choose(scores)
            most = predictor.spec.max_novelty
            is_novel = [most is not None and (p.novelty or 0) > most for p in predictions]
            self.guesses.add(labels, [scores.classes[n] for n in chosen], confidence, is_novel)
        # A fallback's `confidence` is that of the guess, so it is judged by its own probability.
        return [
            Outcome(label, p.answer[0], chance(event, p.label) if p.guess else p.confidence or 0.0)
            for event, (label, p) in enumerate(zip(counted, predictions, strict=True))
        ]


class LabelOrder:
    """Counts the runs of equal labels among the rows that pass through `watch`."""

    def __init__(self) -> None:
        self._labels: Counter[str] = Counter()
        self._changes = -1

    def watch(self, rows: Iterable[Labelled]) -> Iterator[Labelled]:
        last = None
        for row in rows:
            if row.label is not None:
                self._labels[row.label] += 1
                self._changes += row.label != last
                last = row.label
            yield row

    @property
    def is_grouped(self) -> bool:
        """Tell whether the label changes far less often than even a stream with bursts does."""
        rows = self._labels.total() or 1
        by_chance = rows - sum(count**2 for count in self._labels.values()) / rows
        few = max(RUNS_PER_CLASS * len(self._labels), by_chance / 50)
        return 0 < self._changes <= min(few, by_chance / 2)
