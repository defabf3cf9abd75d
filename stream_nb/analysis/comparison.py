"""Which of two models is better on the same labels, and whether that is beyond chance.

Only the labels that one got right and the other wrong tell them apart. If they were equally good,
those would split as a coin's tosses do, which is what McNemar's exact test checks.
"""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from stream_nb.model.quality import Outcome, Quality, RunningQuality

LEVEL = 0.05
Z = 1.96  # for an interval at that level


class Side(Struct):
    model: str
    accuracy: float
    macro_f1: float
    ece: float
    abstained: int
    only_right: int  # labels that the other got wrong


class ClassComparison(Struct):
    events: int
    f1: tuple[float, float]
    only_right: tuple[int, int]
    better: str | None  # beyond chance, allowing for the number of classes


class Comparison(Struct):
    basis: str  # what the labels are
    events: int
    a: Side
    b: Side
    difference: float  # the accuracy of b, less that of a
    interval: tuple[float, float]  # that holds the true difference, 95 times in 100
    p_value: float
    significant: bool
    better: str | None
    classes: dict[str, ClassComparison]  # those that differ most first


class Pairs:
    """Running counts of two models' outcomes."""

    def __init__(self, names: tuple[str, str]) -> None:
        self._names = names
        self._running = RunningQuality(), RunningQuality()
        self._only_right = Counter[str](), Counter[str]()

    def __len__(self) -> int:
        return self._running[0].events

    def add(self, a: Sequence[Outcome | None], b: Sequence[Outcome | None]) -> None:
        """Take the labels that both were judged on, and agree about."""
        pairs = [(x, y) for x, y in zip(a, b, strict=True) if x and y and x.label == y.label]
        for side, running in enumerate(self._running if pairs else ()):
            running.add([pair[side] for pair in pairs])
        for x, y in pairs:
            if x.predicted != y.predicted and x.label in (x.predicted, y.predicted):
                self._only_right[y.predicted == y.label][x.label] += 1

    def comparison(self, basis: str) -> Comparison:
        events, (first, second) = len(self), (running.quality() for running in self._running)
        a, b = (only.total() for only in self._only_right)
        # Agresti and Min's interval: half a label is added to each cell of the two-by-two table.
        centre = (b - a) / (events + 2)
        margin = Z * math.sqrt(a + b + 1 - (b - a) * centre) / (events + 2)
        return Comparison(
            basis=basis,
            events=events,
            a=_side(self._names[0], first, a),
            b=_side(self._names[1], second, b),
            difference=(b - a) / events,
            interval=(max(centre - margin, -1), min(centre + margin, 1)),
            p_value=p_value(a, b),
            significant=p_value(a, b) < LEVEL,
            better=self._better(a, b, LEVEL),
            classes=self._by_class(first, second),
        )

    def _by_class(self, first: Quality, second: Quality) -> dict[str, ClassComparison]:
        labels, found = [label for label, c in first.classes.items() if c.events], {}
        for label in labels:
            ours, theirs = first.classes[label], second.classes[label]
            a, b = (only[label] for only in self._only_right)
            better = self._better(a, b, LEVEL / len(labels))
            found[label] = ClassComparison(ours.events, (ours.f1, theirs.f1), (a, b), better)
        return dict(sorted(found.items(), key=lambda item: p_value(*item[1].only_right)))

    def _better(self, a: int, b: int, level: float) -> str | None:
        return self._names[b > a] if p_value(a, b) < level else None


def p_value(heads: int, tails: int) -> float:
    """Give the chance that a fair coin splits at least as unevenly, either way."""
    from scipy.special import bdtr  # Slow to import.

    return min(2 * float(bdtr(min(heads, tails), heads + tails, 0.5)), 1.0)


def _side(model: str, quality: Quality, only_right: int) -> Side:
    figures = quality.accuracy, quality.macro_f1, quality.ece, quality.abstained
    return Side(model, *figures, only_right)
