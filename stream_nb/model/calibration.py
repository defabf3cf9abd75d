"""Turn scores into a confidence that can be trusted.

A temperature τ softens the scores, `softmax(score / (τ · sqrt(max(1, weight))))`, and then an
isotonic curve maps the top probability to how often such a prediction was right.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct

from stream_nb.arrays import Floats, Mask
from stream_nb.model.scores import Scores
from stream_nb.spec import Spec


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

    @classmethod
    def fit(cls, spec: Spec, trials: Trials, events: int) -> Self:
        from scipy.optimize import isotonic_regression, minimize_scalar  # slow to import

        def log_loss(log_temperature: float) -> float:
            sharpness = np.exp(-log_temperature)
            p = np.exp(trials.true_gap * sharpness) / np.exp(trials.gaps * sharpness).sum(axis=1)
            return float(-np.log(p + 1e-6).mean())  # Bounded, so that no outlier sets τ alone.

        search = minimize_scalar(log_loss, bounds=(-4, 5), options={"xatol": 0.02})
        temperature = float(np.exp(search.x))
        tops = 1 / np.exp(trials.gaps / temperature).sum(axis=1)
        top, place, size = np.unique(tops, return_inverse=True, return_counts=True)
        right = np.bincount(place, trials.right)
        steps = isotonic_regression(right / size, weights=size).blocks[:-1]
        right, top, size = (np.add.reduceat(x, steps) for x in (right, top * size, size))
        top /= size
        # Lean each step towards the temperature's answer, so that a few trials never claim 0 or 1.
        accuracy = np.maximum.accumulate((right + 10 * top) / (size + 10))
        return cls(_settings(spec), len(tops), events, temperature, top.tolist(), accuracy.tolist())

    def holds_for(self, spec: Spec) -> bool:
        return self.settings == _settings(spec)

    def softened(self, scores: Scores) -> Floats:
        """Give each class's probability after the temperature alone."""
        odds = np.exp(_gaps(scores) / self.temperature)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def confidence(self, top: Floats) -> Floats:
        return np.asarray(np.interp(top, [0, *self.top], [0, *self.accuracy]))


def _gaps(scores: Scores) -> Floats:
    """Give how far each class is behind the best, scaled for the amount of evidence."""
    return np.asarray(scores.behind / np.sqrt(np.maximum(1, scores.weight))[:, None])


def _settings(spec: Spec) -> list[Any]:
    return [spec.variant, spec.smoothing, spec.class_prior]
