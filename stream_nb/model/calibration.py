"""Turn scores into a confidence that can be trusted.

A temperature τ softens the scores, `softmax(score / (τ · sqrt(max(1, weight))))`, and then an
isotonic curve maps the top probability to how often such a prediction was right. The curve's
steps lean towards the temperature's answer, as strongly as cross-validation finds best.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct

from stream_nb.arrays import Floats, Mask
from stream_nb.model.scores import Scores
from stream_nb.spec import Spec

LEANS = (10, 30, 100, 300, 1000, 3000)  # how many trials the temperature's answer is worth
FOLDS = 5


class Trials(NamedTuple):
    """Scores of events that the model had not learned, beside their true labels."""

    gaps: Floats  # events × classes, as `_gaps` gives them
    true_gap: Floats  # by event
    right: Mask  # by event

    @classmethod
    def of(cls, scores: Scores, labels: Sequence[str]) -> Self:
        places = {label: place for place, label in enumerate(scores.classes)}
        truth = np.array([places.get(label, -1) for label in labels])
        usable = (truth >= 0) & (scores.evidence > 0)
        gaps, truth = _gaps(scores)[usable], truth[usable]
        return cls(gaps, gaps[np.arange(len(truth)), truth], scores.best[usable] == truth)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        classes = max(part.gaps.shape[1] for part in parts)
        gaps = [
            np.pad(part.gaps, ((0, 0), (0, classes - part.gaps.shape[1])), constant_values=-np.inf)
            for part in parts
        ]
        return cls(
            np.concatenate(gaps),
            np.concatenate([part.true_gap for part in parts]),
            np.concatenate([part.right for part in parts]),
        )


class Calibration(Struct, frozen=True):
    settings: list[Any]  # the variant, α and prior for which it holds
    trials: int
    events: int  # in the model when it was fitted
    temperature: float
    top: list[float]  # the curve's knots: a softened top probability …
    accuracy: list[float]  # … and how often it was right
    classes: dict[str, int] = {}  # the model's events by class when it was fitted, if recorded

    @classmethod
    def fit(cls, spec: Spec, trials: Trials, classes: Mapping[str, int]) -> Self:
        from scipy.optimize import minimize_scalar  # slow to import

        def log_loss(log_temperature: float) -> float:
            sharpness = np.exp(-log_temperature)
            p = np.exp(trials.true_gap * sharpness) / np.exp(trials.gaps * sharpness).sum(axis=1)
            return float(-np.log(p + 1e-6).mean())  # Bounded, so that no outlier sets τ alone.

        search = minimize_scalar(log_loss, bounds=(-4, 5), options={"xatol": 0.02})
        temperature = float(np.exp(search.x))
        tops = _tops(trials.gaps, temperature)
        top, accuracy = _Steps.fit(tops, trials.right).leaning(_best_lean(tops, trials.right))
        events, curve = sum(classes.values()), (top.tolist(), accuracy.tolist())
        return cls(_settings(spec), len(tops), events, temperature, *curve, dict(classes))

    def holds_for(self, spec: Spec) -> bool:
        return self.settings == _settings(spec)

    def softened(self, scores: Scores) -> Floats:
        """Give each class's probability after the temperature alone."""
        odds = np.exp(_gaps(scores) / self.temperature)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def confidence(self, scores: Scores) -> Floats:
        return self.curve(_tops(_gaps(scores), self.temperature))

    def curve(self, top: Floats) -> Floats:
        """Give how often a prediction with this softened top probability is right."""
        return _along(top, self.top, self.accuracy)


class _Steps(NamedTuple):
    """The flat stretches of an isotonic regression."""

    top: Floats  # the mean top probability of each step's trials
    right: Floats
    size: Floats

    @classmethod
    def fit(cls, tops: Floats, right: Mask) -> Self:
        from scipy.optimize import isotonic_regression  # slow to import

        top, place, size = np.unique(tops, return_inverse=True, return_counts=True)
        hits = np.bincount(place, right)
        starts = isotonic_regression(hits / size, weights=size).blocks[:-1]
        top, hits, size = (np.add.reduceat(x, starts) for x in (top * size, hits, size))
        return cls(top / size, np.asarray(hits, float), np.asarray(size, float))

    def leaning(self, lean: int) -> tuple[Floats, Floats]:
        """Give the curve's knots, as if each step had `lean` more trials that bore out its top."""
        return self.top, np.maximum.accumulate((self.right + lean * self.top) / (self.size + lean))


def _best_lean(tops: Floats, right: Mask) -> int:
    """Choose by Brier score. Where the temperature is enough, the steps add only noise."""
    fold = np.arange(len(tops)) % FOLDS
    errors = np.zeros(len(LEANS))
    for held in (fold == number for number in range(FOLDS)):
        steps = _Steps.fit(tops[~held], right[~held])
        confidence = np.array([_along(tops[held], *steps.leaning(lean)) for lean in LEANS])
        errors += ((confidence - right[held]) ** 2).sum(axis=1)
    return LEANS[errors.argmin()]


def _along(top: Floats, knots: Iterable[float], accuracy: Iterable[float]) -> Floats:
    return np.asarray(np.interp(top, [0, *knots], [0, *accuracy]))


def _tops(gaps: Floats, temperature: float) -> Floats:
    """Give the best class's probability after the temperature alone."""
    return np.asarray(1 / np.exp(gaps / temperature).sum(axis=1))


def _gaps(scores: Scores) -> Floats:
    """Give how far each class is behind the best, scaled for the amount of evidence."""
    return np.asarray(scores.behind / np.sqrt(np.maximum(1, scores.weight))[:, None])


def _settings(spec: Spec) -> list[Any]:
    return [spec.variant, spec.smoothing, spec.class_prior]
