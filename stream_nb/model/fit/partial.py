"""Fit what `model.partial` needs to score events that lack some of their inputs."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_nb.kernels.types import Floats, Mask
from stream_nb.model.fit.calibration import losses
from stream_nb.model.fit.examples import Examples, ranks_of
from stream_nb.model.fit.regression import ABSENT, Regression, filled
from stream_nb.model.partial import BLENDED, Partial, PartialWeights
from stream_nb.model.scores import DecisionFunction
from stream_nb.variants.variant import Penalty

MOST_WEIGHTS = 1200  # A fit keeps a matrix of so many squared.
SOFTENING = 0.5  # Weights for part of an event lie between zero and those for all of it.
PATTERNS = 96  # of lacking inputs, on which the blend is fitted …
MOST_EXAMPLES, MOST_SCORES = 3000, 40_000  # … with so many examples, and examples × classes
LEAST_ABSENT = 20  # examples without an input, for a fit to know what its absence means
BLEND_PENALTIES = [Penalty(1, 0.3), *[Penalty(0, 0.3)] * (BLENDED - 1)]


class Whole(NamedTuple):
    """The fit of the examples as they are."""

    regression: Regression
    solution: Floats
    weights: Floats  # by example
    established: list[str]  # the classes that it holds for
    biased: list[str]  # the classes whose biases end the solution
    is_zero: Mask  # examples × weights: the term says nothing


def fit_partial(
    unweighted: DecisionFunction, sample: Examples, whole: Whole
) -> Generator[None, None, Partial]:
    sources, width = unweighted.sources(), whole.regression.width
    merging = np.zeros((len(whole.solution), width + 1))  # All the biases become one term.
    merging[:width, :width], merging[width:, -1] = np.eye(width), whole.solution[width:]
    soft = SOFTENING * np.append(whole.solution[:width], 1)
    gradient, hessian = yield from whole.regression.derivatives(merging @ soft, whole.weights)
    hessian = merging.T @ hessian @ merging + 1e-3 * np.eye(width + 1)
    least = soft - np.linalg.solve(hessian, gradient @ merging)
    biases = dict(zip(whole.biased, whole.solution[width:].round(5).tolist(), strict=True))
    partial = Partial.of(hessian, least, biases)

    solver = PartialWeights(partial, sources, len(unweighted.tables.layout.columns))
    blend = yield from _blend(unweighted, sample, solver, whole.established, biases)

    is_own = sources & (sources.sum(axis=1, keepdims=True) == 1)
    lacks = ~(~whole.is_zero[:, :-1] @ is_own)  # examples × inputs
    required, usual = [], _losses(whole.regression.scores(whole.solution))
    for pattern, lacking in zip(np.eye(lacks.shape[1], dtype=bool), lacks.T, strict=True):
        weights = whole.weights[lacking]
        if weights.sum() < LEAST_ABSENT:
            required.append(True)
            continue
        without = merging @ solver.ingredients(pattern) @ blend
        saved = usual[lacking] - _losses(whole.regression.scores(without, lacking))
        required.append(bool(weights @ saved > 2 * np.sqrt(weights @ saved**2)))
        yield
    most_absent = int(np.quantile(lacks[:, ~np.array(required)].sum(axis=1), 0.999))
    return replace(
        partial, blend=blend.round(5).tolist(), required=required, most_absent=most_absent
    )


def _blend(
    unweighted: DecisionFunction,
    sample: Examples,
    solver: PartialWeights,
    established: list[str],
    biases: dict[str, float],
) -> Generator[None, None, Floats]:
    """Every class is a candidate here, since the rivals of part of an event are not the whole's."""
    tables, random = unweighted.tables, np.random.default_rng(0)
    inputs, classes = len(tables.layout.inputs), len(established) or sample.widest
    sizes = np.geomspace(1, inputs, PATTERNS, endpoint=False).astype(int)
    patterns = random.permuted(np.arange(inputs) >= sizes[:, None], axis=1)
    ingredients = np.array(list(map(solver.ingredients, patterns)), np.float32)
    found: list[Floats] = [np.zeros((0, classes, BLENDED), np.float32)]
    weights: list[Floats] = [np.zeros(0)]
    stands_for = [np.zeros((0, classes))]
    most = min(MOST_EXAMPLES, max(MOST_SCORES // classes, PATTERNS))
    for places, bag, own, _ in sample.chunks(most=most, among=established):
        names = tables.classes_of(bag)
        ranks = ranks_of(established, names)
        if not 1 < len(ranks) <= classes:
            continue
        drawn = (sample.draws[places] * PATTERNS).astype(int)
        # The terms of other inputs meet weights of zero, but numbers also share one.
        bag.numbers[patterns[drawn, len(tables.layout.input_tables) :].T] = np.nan
        candidates = ranks.take(ranks.searchsorted(own[:, :1]) + np.arange(len(ranks)), mode="wrap")
        bias = np.array([biases.get(label, 0) for label in names], np.float32)[candidates]
        terms = np.dstack([unweighted.terms(bag, own, candidates), bias])
        found.append(filled((terms - terms[:, :1]) @ ingredients[drawn], classes))
        stands_for.append(filled(np.ones(candidates.shape), classes, ABSENT))
        weights.append(sample.weights[places])
        yield
    terms = np.concatenate(found)
    no_biases = np.zeros(terms.shape[:2], np.int64)
    regression = Regression(terms, no_biases, BLEND_PENALTIES, np.concatenate(stands_for))
    return (yield from regression.solve(np.concatenate(weights)))


def _losses(scores: Floats) -> Floats:
    gaps = scores - scores.max(axis=1, keepdims=True)
    return losses(gaps, 1.0, gaps[:, 0], 1.0)
