"""Choose a spec by cross-validation, as a race: one that falls clearly behind is dropped."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_nb.analysis.candidates import Candidate
from stream_nb.analysis.folds import FOLDS, Folds, Scoring
from stream_nb.analysis.metrics import Metric, Tested
from stream_nb.analysis.sampling import Sample, sample
from stream_nb.errors import StreamNBError
from stream_nb.learning.labels import Labelled
from stream_nb.model.calibration import best_temperature, losses
from stream_nb.model.events import Event
from stream_nb.model.scores import Scores
from stream_nb.spec import Spec

FIRST_ROUND = 500  # events, before which no candidate is dropped
ENOUGH = 2500  # events, after which a race ends if only one is left
CLEARLY = 2.0  # standard errors of the gap to the leader
RESAMPLES = 30  # from which the standard error is estimated
BALANCES = (0.0, 0.25, 0.5, 1.0)


class Result(NamedTuple):
    candidate: Candidate
    balance: float  # the one that served it best
    score: float  # as `Metric.score` gives it
    events: int  # that it was tested on
    finished: bool  # rather than being dropped

    @property
    def settings(self) -> dict[str, Any]:
        return self.candidate.settings | ({"balance": self.balance} if self.balance else {})


def examples(rows: Iterable[Labelled], spec: Spec, most: int) -> Sample[tuple[Event, str]]:
    """Sample the events that count once corrections and retractions have had their say."""
    drawn, merged = sample(rows, most, lambda row: row.key(spec))
    chosen = [(row.event, row.label) for row in drawn if row.label and not row.bare]
    if len(chosen) < 2 * FOLDS or len({label for _, label in chosen}) < 2:
        raise StreamNBError(f"tuning needs at least {2 * FOLDS} events, in two classes or more")
    return Sample(chosen, merged)


def race(
    candidates: Sequence[Candidate],
    examples: Sequence[tuple[Event, str]],
    metric: Metric,
    on_progress: Callable[[int], None] = lambda _: None,
) -> list[Result]:
    """Test the candidates on the same events, a round at a time. Give results in their order."""
    folds = Folds(examples)
    numbers = {label: number for number, label in enumerate(sorted(set(folds.labels)))}
    running = entrants = [_Entrant(candidate, metric, folds, numbers) for candidate in candidates]
    first, *others = folds.all
    rounds = [(first, first[:FIRST_ROUND]), (first, first[FIRST_ROUND:])]
    for fold, places in rounds + [(fold, fold) for fold in others]:
        if len(running) == 1 and places.start >= ENOUGH:
            break
        for entrant in running:
            entrant.test(fold, places)
        if FIRST_ROUND <= places.stop < len(examples):
            running = _not_behind(running, metric)
        on_progress(places.stop)
    return [entrant.result(entrant in running) for entrant in entrants]


def best(results: Sequence[Result]) -> Result:
    """Give the best of those that finished. A tie goes to the first."""
    return max(results, key=lambda result: (result.finished, result.score))


class _Entrant:
    """A candidate, and how it has done under each balance. Those only change the choice of label.

    Only macro F1 can gain from a balance. One that the spec states is a preference, so it is kept.
    """

    def __init__(
        self, candidate: Candidate, metric: Metric, folds: Folds, numbers: dict[str, int]
    ) -> None:
        self.candidate, self._metric, self._folds, self._numbers = candidate, metric, folds, numbers
        is_fixed = "balance" in candidate.settings or metric is not Metric.MACRO_F1
        balances = [candidate.spec.balance] if is_fixed else BALANCES
        self._parts: dict[float, list[Tested]] = {balance: [] for balance in balances}
        self._scorer: Scoring | None = None
        self._temperature = 0.0

    def test(self, fold: range, places: range) -> None:
        if not self._scorer or places.start == fold.start:
            self._scorer, self._temperature = self._folds.scorer(self.candidate.spec, fold), 0.0
        for start in range(0, len(places), FIRST_ROUND):
            part = places[start : start + FIRST_ROUND]
            self._note(self._scorer(part), part)

    def best(self) -> tuple[float, Tested]:
        joined = {
            balance: Tested(*map(np.concatenate, zip(*parts, strict=True)))
            for balance, parts in self._parts.items()
        }
        return max(joined.items(), key=lambda item: self._metric.score(item[1]))

    def result(self, finished: bool) -> Result:
        balance, tested = self.best()
        score, events = self._metric.score(tested), len(tested.truth)
        return Result(self.candidate, balance, score, events, finished)

    def _note(self, scores: Scores, places: range) -> None:
        classes = np.array([self._numbers[label] for label in scores.classes])
        truth = np.array([self._numbers[self._folds.labels[n]] for n in places])
        gaps = (scores.joint - scores.joint.max(axis=1, keepdims=True)) * scores.scale[:, None]
        true_gap = np.where(truth[:, None] == classes, gaps, -np.inf).max(axis=1)
        if not self._temperature:  # It stands in for the whole of calibration.
            is_idle = self._metric is Metric.ACCURACY and not self.candidate.spec.balance
            ones = np.ones(len(truth))
            self._temperature = 1.0 if is_idle else best_temperature(gaps, 1.0, true_gap, ones)
        loss = losses(gaps, 1.0, true_gap, self._temperature)
        for balance, parts in self._parts.items():
            chosen = (gaps - self._temperature * balance * scores.priors[0]).argmax(axis=1)
            parts.append(Tested(truth, classes[chosen], loss))


def _not_behind(running: list[_Entrant], metric: Metric) -> list[_Entrant]:
    """Compare each with the leader on the same bootstrap resamples of the events so far.

    A variant that is not reversible must be learned afresh for each fold, and gives up some
    guarantees. It stays only while it leads.
    """
    tested = [entrant.best()[1] for entrant in running]
    scores = np.array([metric.score(each) for each in tested])
    resamples = np.random.default_rng(0).exponential(size=(RESAMPLES, len(tested[0].truth)))
    varied = np.array([[metric.score(each, weights) for weights in resamples] for each in tested])
    errors = (varied - varied[scores.argmax()]).std(axis=1)
    errors *= [entrant.candidate.spec.formula.reversible for entrant in running]
    is_close = scores.max() - scores <= CLEARLY * errors
    return [entrant for entrant, stays in zip(running, is_close, strict=True) if stays]
