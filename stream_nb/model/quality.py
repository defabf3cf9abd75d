"""Measure predictions against true labels."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

BINS = 15


class Outcome(NamedTuple):
    label: str
    predicted: str | None  # None if the model abstained, which counts as wrong
    confidence: float


class ClassQuality(Struct):
    events: int
    precision: float
    recall: float
    f1: float


class Confusion(Struct):
    label: str
    predicted: str
    events: int


class Bin(Struct):
    """Predictions of like confidence, and how often they were right."""

    confidence: float
    accuracy: float
    events: int


class Quality(Struct):
    events: int
    accuracy: float
    baseline: float  # the accuracy of always giving the commonest label
    abstained: int
    macro_f1: float
    ece: float  # expected calibration error, over the predictions that gave a label
    classes: dict[str, ClassQuality]
    confusions: list[Confusion]  # commonest first
    reliability: list[Bin]

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        """Summarise one outcome or more."""
        pairs = Counter((o.label, o.predicted) for o in outcomes if o.predicted is not None)
        true = Counter(o.label for o in outcomes)
        given = Counter(o.predicted for o in outcomes if o.predicted is not None)
        classes = {
            label: ClassQuality(
                events=true[label],
                precision=pairs[label, label] / max(given[label], 1),
                recall=pairs[label, label] / max(true[label], 1),
                f1=2 * pairs[label, label] / (given[label] + true[label]),
            )
            for label in sorted(true.keys() | given.keys())
        }
        bins = _bins([o for o in outcomes if o.predicted is not None])
        miss = sum(abs(b.confidence - b.accuracy) * b.events for b in bins)
        return cls(
            events=len(outcomes),
            accuracy=sum(pairs[label, label] for label in true) / len(outcomes),
            baseline=max(true.values()) / len(outcomes),
            abstained=len(outcomes) - given.total(),
            macro_f1=sum(c.f1 for c in classes.values()) / len(classes),
            ece=miss / max(given.total(), 1),
            classes=classes,
            confusions=[Confusion(a, b, n) for (a, b), n in pairs.most_common() if a != b],
            reliability=bins,
        )


def _bins(outcomes: Sequence[Outcome]) -> list[Bin]:
    confidence = np.array([o.confidence for o in outcomes])
    right = np.array([o.label == o.predicted for o in outcomes])
    place = np.minimum(confidence * BINS, BINS - 1).astype(int)
    members = (place == b for b in np.unique(place))
    return [Bin(float(confidence[m].mean()), float(right[m].mean()), int(m.sum())) for m in members]
