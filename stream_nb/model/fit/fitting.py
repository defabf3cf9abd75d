"""Fit a model on its stored sample, in steps between which a learner goes on learning."""

import math
from collections.abc import Generator, Sequence
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from stream_nb.model.fit import stacking
from stream_nb.model.fit.calibration import Fit, Trials, losses
from stream_nb.model.fit.examples import FOLDS, LEAST_TRIALS, Example, Examples
from stream_nb.model.scores import DecisionFunction, Weights
from stream_nb.model.tables import Tables
from stream_nb.model.tags import fitting as tag_fitting
from stream_nb.model.tags.scores import TagFunction, TagScores
from stream_nb.spec import Spec

T = TypeVar("T")

CHECKED = 500  # examples, on which a fit is judged later
DRIFT = 0.05  # of its loss, by which that may change beyond chance


def fit(
    spec: Spec, tables: Tables, examples: Sequence[Example]
) -> Generator[None, None, Fit | None]:
    """Yield every few tens of milliseconds, and return None if there is too little to fit on.

    The tables may change between steps. Each example is judged by weights that were fitted
    without it, so that the confidence is that of new events.
    """
    sample = Examples(spec, tables, examples)
    if len(tables.classes) < 2 or sample.trials < LEAST_TRIALS:
        return None
    fitted = yield from (_for_tags if spec.multilabel else _for_classes)(spec, tables, sample)
    yield
    return fitted and replace(fitted, loss=_loss(fitted, spec, tables, examples[:CHECKED])[0])


def _for_tags(spec: Spec, tables: Tables, sample: Examples) -> Generator[None, None, Fit | None]:
    events, tags = tables.events, {} if spec.scope else dict(spec.by_name(tables.classes))
    found = yield from tag_fitting.fit(spec, tables, sample)
    if not found:
        return None
    weights = Weights({}, tags=found)
    return Fit(spec.fit_settings, sample.trials, events, 1.0, [], [], tags, weights=weights)


def _for_classes(spec: Spec, tables: Tables, sample: Examples) -> Generator[None, None, Fit | None]:
    classes = dict(tables.classes)
    found = yield from stacking.fit(spec, tables, sample)
    parts = []
    for fold in range(FOLDS):
        function = DecisionFunction(spec, tables, found.without[fold] if found else None)
        for places, bag, own, labels in sample.chunks(fold):
            parts.append(Trials.of(function.scores(bag, own), labels, sample.weights[places]))
            yield
    if round(sum(part.weights.sum() for part in parts)) < LEAST_TRIALS:
        return None
    return Fit.of(spec, Trials.join(parts), classes, found.weights if found else None)


def still_works(
    fitted: Fit, spec: Spec, tables: Tables, examples: Sequence[Example], changed: float
) -> bool:
    """Tell whether a fit does as it did on the first examples, of which a share may have `changed`.

    Doing much better counts too: the labels are then cleaner than those that it was fitted to.
    """
    loss, error = _loss(fitted, spec, tables, examples[:CHECKED])
    if fitted.loss is None:
        return False
    by_chance = 2 * error * math.sqrt(2 * min(changed, 1))
    return abs(loss - fitted.loss) <= DRIFT * fitted.loss + by_chance


def _loss(
    fitted: Fit, spec: Spec, tables: Tables, examples: Sequence[Example]
) -> tuple[float, float]:
    """Give the mean log loss on some examples, and its standard error."""
    sample = Examples(spec, tables, examples)
    function = (TagFunction if spec.multilabel else DecisionFunction)(spec, tables, fitted.weights)
    found = np.zeros(len(sample))
    for places, bag, own, labels in sample.chunks():
        if isinstance(scores := function.scores(bag, own), TagScores):
            found[places] = scores.losses(labels)
            continue
        gaps = scores.gaps
        found[places] = losses(gaps, 1.0, gaps[np.arange(len(own)), own[:, 0]], fitted.temperature)
    shares = sample.weights / max(sample.weights.sum(), 1e-9)
    mean = float(shares @ found)
    return round(mean, 5), float(np.sqrt(shares @ (found - mean) ** 2 / max(sample.trials, 1)))


def finished(steps: Generator[None, None, T]) -> T:
    """Take all the steps at once."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
