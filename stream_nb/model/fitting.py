"""Fit a model on its stored sample, in steps between which a learner goes on learning."""

from collections.abc import Generator, Sequence
from typing import TypeVar

from stream_nb.model import stacking
from stream_nb.model.calibration import Fit, Trials
from stream_nb.model.examples import FOLDS, LEAST_TRIALS, Example, Examples
from stream_nb.model.scores import Scorer
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec

T = TypeVar("T")


def fit(
    spec: Spec, tables: Tables, examples: Sequence[Example]
) -> Generator[None, None, Fit | None]:
    """Yield every few tens of milliseconds, and return None if there is too little to fit on.

    The tables may change between steps. Each example is judged by weights that were fitted
    without it, so that the confidence is that of new events.
    """
    sample, classes = Examples(tables, examples), dict(tables.classes)
    if len(classes) < 2 or sample.trials < LEAST_TRIALS:
        return None
    found = yield from stacking.fit(spec, tables, sample)
    parts = []
    for fold in range(FOLDS):
        scorer = Scorer(spec, tables, found.without[fold] if found else None)
        for places, bag, own, labels in sample.chunks(fold):
            parts.append(Trials.of(scorer.scores(bag, own), labels, sample.weights[places]))
            yield
    if round(sum(part.weights.sum() for part in parts)) < LEAST_TRIALS:
        return None
    return Fit.of(spec, Trials.join(parts), classes, found.weights if found else None)


def finished(steps: Generator[None, None, T]) -> T:
    """Take all the steps at once."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
