"""Measure predictions against true labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import UNSET, Struct

from stream_nb.counts.scopes import own_name, unqualified
from stream_nb.fields.tag_sets import tags_of
from stream_nb.model.predictions import Prediction

BINS = 15
ENOUGH = 100  # outcomes. Fewer leave an accuracy uncertain by more than ten points.
_Z = 1.96  # for an interval of 95%


class Outcome(NamedTuple):
    label: str
    predicted: str | None  # None if the model abstained, which counts as wrong
    confidence: float
    by_tag: Mapping[str, float] | None = None  # where more is kept than the tags' mean

    @classmethod
    def of(cls, label: str, made: Prediction) -> "Outcome":
        return cls(label, *made.answer, None if made.confidences is UNSET else made.confidences)

    def own(self) -> "Outcome":
        """Give a scope's outcome under the names that the scope knows."""
        predicted = self.predicted and own_name(self.predicted)
        return self._replace(label=own_name(self.label), predicted=predicted)


class ClassQuality(Struct):
    events: int
    precision: float
    recall: float
    f1: float
    confidence: float = 0.0  # the mean over its predictions; if honest, it is near the precision


class Confusion(Struct):
    label: str
    predicted: str
    events: int


class Bin(Struct):
    """Predictions of like confidence, and how often they were right."""

    confidence: float
    accuracy: float
    events: int


class Quality(Struct, kw_only=True):
    """For tags, an event is right only if its whole set is, and `classes` and `ece` go by tag.

    Figures over several scopes name no class, and their `baseline` takes each one's commonest.
    """

    events: int
    accuracy: float  # An abstention counts as wrong.
    baseline: float  # the accuracy of always giving the commonest label
    abstained: int
    macro_f1: float
    micro_f1: float | None = None  # for tags
    ece: float  # expected calibration error, over the predictions that gave a label
    classes: dict[str, ClassQuality]
    confusions: list[Confusion]  # commonest first
    reliability: list[Bin]
    # These follow from the rest, so figures that an earlier release stored have them too.
    interval: tuple[float, float] = (0, 1)  # Wilson's, for the accuracy
    is_enough: bool = False  # whether the events are enough to stand for those to come

    def __post_init__(self) -> None:
        n, p = self.events, self.accuracy
        middle, size = n * p + _Z**2 / 2, n + _Z**2
        half = _Z * (n * p * (1 - p) + _Z**2 / 4) ** 0.5
        self.interval = max((middle - half) / size, 0.0), min((middle + half) / size, 1.0)
        self.is_enough = n >= ENOUGH

    @staticmethod
    def of(
        outcomes: Sequence[Outcome], multilabel: bool = False, scoped: bool = False
    ) -> "Quality":
        """Summarise one outcome or more. If they are `scoped`, their labels are qualified."""
        running = RunningQuality(multilabel, scoped)
        running.add(outcomes)
        return running.quality()


class RunningQuality:
    """Running counts of outcomes, in memory that does not grow with their number."""

    def __init__(self, multilabel: bool = False, scoped: bool = False) -> None:
        self._multilabel, self._scoped = multilabel, scoped
        self._names = tags_of if multilabel else lambda label: (label,)
        self._labels, self._true, self._given = Counter[str](), Counter[str](), Counter[str]()
        self._pairs: Counter[tuple[str, str]] = Counter()  # a true name, and one given for it
        self._confidence: dict[str, float] = defaultdict(float)  # summed, by name given
        self.right = self._abstained = 0
        self._bins = np.zeros((3, BINS))  # sums of confidence, of right answers and of events

    @property
    def events(self) -> int:
        return self._labels.total()

    def add(self, outcomes: Sequence[Outcome]) -> None:
        confidence, right = list[float](), list[bool]()
        for label, predicted, mean, by_tag in outcomes:
            true, given = self._names(label), () if predicted is None else self._names(predicted)
            self._labels[label] += 1
            self.right += label == predicted
            self._abstained += predicted is None
            missed = [name for name in true if name not in given]
            for name in true:
                self._true[name] += 1
            for name in given:
                confidence.append(by_tag[self._split(name)[1]] if by_tag else mean)
                right.append(name in true)
                self._given[name] += 1
                self._confidence[name] += confidence[-1]
                for meant in [name] if right[-1] else missed:
                    self._pairs[meant, name] += 1
        place = np.minimum(np.array(confidence) * BINS, BINS - 1).astype(int)
        self._bins += [np.bincount(place, weights, BINS) for weights in (confidence, right, None)]

    def quality(self) -> Quality:
        true, pairs, given = self._true, self._pairs, self._given
        classes = {
            label: ClassQuality(
                events=true[label],
                precision=pairs[label, label] / max(given[label], 1),
                recall=pairs[label, label] / max(true[label], 1),
                f1=2 * pairs[label, label] / (given[label] + true[label]),
                confidence=self._confidence[label] / max(given[label], 1),
            )
            for label in sorted(true.keys() | given.keys())
        }
        bins = [Bin(c / n, right / n, int(n)) for c, right, n in self._bins.T.tolist() if n]
        miss = sum(abs(b.confidence - b.accuracy) * b.events for b in bins)
        hits, commonest = int(self._bins[1].sum()), dict[str | None, int]()
        for label, events in self._labels.items():
            scope = self._split(label)[0]
            commonest[scope] = max(commonest.get(scope, 0), events)
        confusions = [Confusion(a, b, n) for (a, b), n in pairs.most_common() if a != b]
        return Quality(
            events=self.events,
            accuracy=self.right / self.events,
            baseline=sum(commonest.values()) / self.events,
            abstained=self._abstained,
            macro_f1=sum(c.f1 for c in classes.values()) / max(len(classes), 1),
            micro_f1=2 * hits / max(given.total() + true.total(), 1) if self._multilabel else None,
            ece=miss / max(given.total(), 1),
            classes={} if self._scoped else classes,
            confusions=[] if self._scoped else confusions,
            reliability=bins,
        )

    def _split(self, name: str) -> tuple[str | None, str]:
        return unqualified(name) if self._scoped else (None, name)
