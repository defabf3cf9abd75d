"""What a threshold on confidence would do: the precision that it buys, and the events it costs."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from stream_nb.errors import StreamNBError
from stream_nb.fields.tag_sets import tags_of
from stream_nb.kernels.types import Floats, Ints
from stream_nb.model.tags.by_tag import indicators

THRESHOLDS = np.arange(10_001) / 10_000  # those that are considered
FAINTEST = 0.01
LEVEL = 0.95  # of the intervals


class Threshold(Struct):
    """A threshold for one class, and how it did on the events that it was chosen on."""

    label: str = field(name="class")
    threshold: float
    precision: float
    precision_interval: tuple[float, float]
    recall: float
    recall_interval: tuple[float, float]
    predicted: int  # the events that reach it


class Sweep(NamedTuple):
    """For each threshold, highest first: the guesses that reach it, and how many are right."""

    thresholds: Floats
    given: Ints
    right: Ints
    events: int  # that could have been right

    @property
    def precision(self) -> Floats:
        return self.right / self.given

    @property
    def recall(self) -> Floats:
        return self.right / max(self.events, 1)


class Guesses:
    """Counts calibrated guesses by class and confidence, before any threshold is applied."""

    def __init__(self) -> None:
        self.labels: Counter[str] = Counter()  # the true ones
        self._counts: Counter[tuple[str, int, bool]] = Counter()

    def add(
        self, labels: list[str], guesses: list[str], confidence: Floats, is_novel: list[bool]
    ) -> None:
        """A novel event gets no label, whatever the threshold."""
        self.labels.update(labels)
        steps = (np.searchsorted(THRESHOLDS, confidence, "right") - 1).tolist()
        self._counts.update(
            (guess, step, guess == label)
            for label, guess, step, novel in zip(labels, guesses, steps, is_novel, strict=True)
            if not novel
        )

    def add_tags(self, labels: list[str], tags: list[str], chances: Floats) -> None:
        """Every tag is a guess about every event, though the faintest are not worth keeping."""
        self.labels.update(tag for label in labels for tag in tags_of(label))
        kept = chances >= FAINTEST
        steps = np.searchsorted(THRESHOLDS, chances[kept], "right") - 1
        names = map(tags.__getitem__, np.nonzero(kept)[1].tolist())
        are_right = indicators(labels, tags)[kept].tolist()
        self._counts.update(zip(names, steps.tolist(), are_right, strict=True))

    def sweep(self, label: str | None = None) -> Sweep:
        """Lower the threshold of one class, or of all together."""
        counts = np.zeros((2, len(THRESHOLDS)), np.int64)
        for (guess, step, is_right), events in self._counts.items():
            if label in (None, guess):
                counts[int(is_right), step] += events
        steps = np.flatnonzero(counts.any(axis=0))[::-1]
        wrong, right = counts[:, steps].cumsum(axis=1)
        events = self.labels.total() if label is None else self.labels[label]
        return Sweep(THRESHOLDS[steps], wrong + right, right, events)

    def threshold(self, label: str, precision: float) -> Threshold:
        """Give the threshold with the most recall, of those with at least this precision."""
        if not self.labels:
            raise StreamNBError("no threshold can be chosen: the model was not calibrated yet")
        if label not in self.labels:
            known = ", ".join(repr(name) for name, _ in self.labels.most_common(20))
            raise StreamNBError(f"no event tested has the class {label!r}; they have {known}")
        sweep = self.sweep(label)
        if not (right := sweep.right * (sweep.precision >= precision)).any():
            most = f"the most is {sweep.precision.max(initial=0):.1%}"
            raise StreamNBError(f"no threshold gives {label!r} that precision; {most}")
        at = right.argmax()
        hits, given = int(right[at]), int(sweep.given[at])
        return Threshold(
            label,
            float(sweep.thresholds[at]),
            hits / given,
            interval(hits, given),
            hits / sweep.events,
            interval(hits, sweep.events),
            given,
        )


def interval(hits: int, trials: int) -> tuple[float, float]:
    """Give the exact (Clopper–Pearson) interval of a proportion."""
    from scipy.stats import binomtest  # slow to import

    low, high = binomtest(hits, trials).proportion_ci(LEVEL)
    return float(low), float(high)
