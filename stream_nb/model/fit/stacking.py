"""Fit a variant's weights on the sample, and keep them only if they beat its plain formula."""

from collections import Counter
from collections.abc import Generator, Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_nb.fields.counted import Words
from stream_nb.fields.field import Fitted
from stream_nb.kernels.types import Floats, Ints, Mask
from stream_nb.model.fit.calibration import best_temperature, losses
from stream_nb.model.fit.examples import FOLDS, Examples, ranks_of
from stream_nb.model.fit.partial import MOST_WEIGHTS, Whole, fit_partial
from stream_nb.model.fit.regression import ABSENT, Regression, candidates_of, filled
from stream_nb.model.floods import FloodGuard
from stream_nb.model.partial import Partial
from stream_nb.model.scores import DecisionFunction, Weights
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec
from stream_nb.variants.variant import Penalty

LEAST_TRIALS, MANY_CLASSES = 500, 20  # With many classes each trial says more, so fewer will do.
LEAST_BESIDE_VECTORS = 8  # trials for each class; with fewer, a fit trusts words too much
CANDIDATES = 14  # for each example: its own class, and some rivals
# A small sample gets more, up to so many in all. Its model is weak, so the true class is often far
# down, and a fit that met only the strongest rivals would learn to favour the weakest candidate.
ALL_CANDIDATES = 60_000
MOST_TERMS = 25_000_000  # examples × candidates × weights
LEAST_FOR_BIAS = 10  # examples of a class
CHANCE_SAVING = 0.25  # the loss that a weight can seem to save by chance, as folds share the counts
FAR_SMALLER = 4  # A class so many times smaller than those that the fit saw is a newcomer.
HEADROOM = 1.5  # by which a tolerated plateau may grow before it is a flood again
PRIOR_PENALTY = Penalty(0, 3)
BIAS_PENALTIES = {False: Penalty(0, 3), True: Penalty(0, 0.1)}  # by whether events are tabular


class Stack(NamedTuple):
    weights: Weights
    without: list[Weights]  # by fold: the weights that were fitted without it


class Measured(NamedTuple):
    """The examples that have any evidence, each with some candidate classes, its own first."""

    places: Ints  # in the sample
    gaps: Floats  # examples × candidates: under the plain formula
    terms: Floats  # examples × candidates × weights, less those of the first candidate
    biases: Ints  # examples × candidates: as `Regression` takes them
    is_zero: Mask  # examples × weights: the term says nothing
    stands_for: Floats  # examples × candidates


def fit(spec: Spec, tables: Tables, sample: Examples) -> Generator[None, None, Stack | None]:
    """Give None if the plain formula stays as it is without a fit."""
    if not sample.labels:
        return None
    classes, has_vectors = len(tables.labels), bool(tables.layout.vectors)
    least = LEAST_TRIALS if classes < MANY_CLASSES or spec.scope else 0
    least = max(least, LEAST_BESIDE_VECTORS * classes * has_vectors)
    spec = replace(spec, prior="learned")
    weights = Weights({}, is_plain=True, tolerance=(yield from _tolerance(spec, tables, sample)))
    spreads = yield from _spreads(DecisionFunction(spec, tables, weights), sample)
    baseline = weights if has_vectors else replace(weights, evidence=spreads)
    weights = replace(weights, evidence=spreads)
    if spec.formula.fitted_words and sample.trials >= least:
        plain, unweighted = (
            DecisionFunction(spec, tables, baseline),
            DecisionFunction(spec, tables, weights).unweighted,
        )
        for place, kind in enumerate(plain.evidence):
            if isinstance(kind, Words):  # It has the same terms, and will have gathered the counts.
                unweighted.evidence[place] = kind
        return (yield from _stack(plain, unweighted, weights, sample))
    return _for_all_folds(weights)


def _for_all_folds(plain: Weights, partial: Partial | None = None) -> Stack | None:
    if not (plain.evidence or plain.tolerance or partial):
        return None
    return Stack(replace(plain, partial=partial), [plain] * FOLDS)


def _tolerance(
    spec: Spec, tables: Tables, sample: Examples
) -> Generator[None, None, dict[str, float]]:
    """Find the classes in which discounting what looks like a flood does more harm than good.

    A signature or a template is a plateau too, and its true counts may be what tells two classes
    apart. Its copies will come again, so here only one is left out.
    """
    fullness = FloodGuard(tables).fullness() if spec.formula.resists_floods else {}
    if spec.scope:  # A fit that scopes share names no class.
        return {}
    tolerance = {label: round(HEADROOM * value, 3) for label, value in fullness.items()}
    if not tolerance:
        return {}
    functions = [
        DecisionFunction(spec, tables, Weights({}, is_plain=True, tolerance=t))
        for t in ({}, tolerance)
    ]
    harm = Counter[str]()
    for places, bag, own, labels in sample.chunks():
        own[:, 1] = 1
        guarded, tolerant = (function.scores(bag, own).best for function in functions)
        for event in np.flatnonzero(guarded != tolerant).tolist():
            lost = int(tolerant[event] == own[event, 0]) - int(guarded[event] == own[event, 0])
            for label in {labels[event], *(tables.labels[c[event]] for c in (guarded, tolerant))}:
                harm[label] += lost * sample.copies_read[places[event]]
        yield
    return {label: value for label, value in tolerance.items() if harm[label] > 0}


def _spreads(plain: DecisionFunction, sample: Examples) -> Generator[None, None, dict[str, Fitted]]:
    if not plain.tables.tails.size:
        return {}
    dense, spreads = plain.tables.tails.unpack(sample.contents), {}
    for evidence in plain.evidence:
        blank = plain.tables.unpack(sample.contents[:1], learn=False)
        ranks = {label: rank for rank, label in enumerate(plain.tables.labels)}  # as they now are
        classes = np.array([ranks.get(label, 0) for label in sample.labels])
        plain.scores(blank)  # The evidence now has the counts as they are without floods.
        if spread := (yield from evidence.measure_spread(dense, classes, sample.weights)):
            spreads[evidence.name] = Fitted([], spread)
    return spreads


def _stack(
    plain: DecisionFunction, unweighted: DecisionFunction, fallback: Weights, sample: Examples
) -> Generator[None, None, Stack | None]:
    tables, sizes = plain.tables, Counter[str]()
    for label, copies in zip(sample.labels, sample.copies.tolist(), strict=True):
        sizes[label] += min(copies, LEAST_FOR_BIAS)
    established, biased = list[str](), list[str]()  # Under `scope`, all count and none is named.
    if not tables.is_scoped:
        established = established_classes(tables.classes, sizes)
        if len(established) < 2:
            return _for_all_folds(fallback)
        biased = sorted(label for label, size in sizes.items() if size >= LEAST_FOR_BIAS)
    penalties = [term.penalty for kind in unweighted.evidence for term in kind.terms()]
    penalties.append(PRIOR_PENALTY)
    width = len(penalties)
    measured = yield from _measure(plain, unweighted, sample, established, biased, width)
    if not measured:
        return _for_all_folds(fallback)
    penalties += [BIAS_PENALTIES[tables.layout.is_tabular]] * len(biased)
    regression = Regression(measured.terms, measured.biases, penalties, measured.stands_for)
    weights, folds = sample.weights[measured.places], sample.folds[measured.places]

    whole = yield from regression.solve(weights)
    without, held_out = [], np.empty(measured.gaps.shape)
    for fold in range(FOLDS):
        without.append((yield from regression.solve(weights * (folds != fold), start=whole)))
        held_out[folds == fold] = regression.scores(without[-1])[folds == fold]
    gaps, stands_for = measured.gaps, measured.stands_for
    held_out -= np.log(stands_for)
    held_out -= held_out.max(axis=1, keepdims=True)
    temperature = best_temperature(gaps, stands_for, gaps[:, 0], weights)
    is_better = _is_better(held_out, gaps / temperature, stands_for, weights, CHANCE_SAVING * width)

    partial = None
    if len(plain.spec.fields) > 1 and width <= MOST_WEIGHTS:
        fitted = Whole(regression, whole, weights, established, biased, measured.is_zero)
        partial = yield from fit_partial(unweighted, sample, fitted)
    if not is_better:
        return _for_all_folds(fallback, partial)

    def named(solution: Floats) -> Weights:
        values = solution.round(5).tolist()
        biases = dict(zip(biased, values[width:], strict=True))
        evidence, power = unweighted.named(values), values[width - 1]
        return Weights(evidence, power, biases, established, False, fallback.tolerance)

    return Stack(replace(named(whole), partial=partial), list(map(named, without)))


def established_classes(classes: Mapping[str, int], examples: Mapping[str, int]) -> list[str]:
    """List the classes that fitted weights can be trusted for. Any other is a *newcomer*.

    Going up from the smallest class, find the size by which the sample has enough examples.
    Classes that are far smaller than that are left out.
    """
    by_size = sorted(classes, key=classes.__getitem__)
    so_far = accumulate(examples.get(label, 0) for label in by_size)
    covered = (classes[c] for c, n in zip(by_size, so_far, strict=True) if n >= LEAST_FOR_BIAS)
    smallest = next(covered, 0)
    return sorted(label for label, events in classes.items() if FAR_SMALLER * events >= smallest)


def _measure(
    plain: DecisionFunction,
    unweighted: DecisionFunction,
    sample: Examples,
    established: list[str],
    biased: list[str],
    width: int,
) -> Generator[None, None, Measured | None]:
    """Newcomers are left out, as examples and as rivals, since the weights will not score them."""
    size = min(max(CANDIDATES, ALL_CANDIDATES // len(sample)), len(established) or sample.widest)
    most = max(MOST_TERMS // (size * width), 8)
    found, numbers = [], {label: number for number, label in enumerate(biased)}
    for places, bag, own, _ in sample.chunks(most=most, among=established):
        scores = plain.scores(bag, own)
        ranks = ranks_of(established, scores.classes)
        if len(ranks) < 2:
            break
        truth, draws = np.searchsorted(ranks, own[:, 0]), sample.draws[places]
        chosen, stands_for = candidates_of(scores.joint[:, ranks], truth, size, draws)
        candidates = ranks[chosen]
        gaps = np.take_along_axis(scores.gaps, candidates, axis=1)
        gaps -= gaps.max(axis=1, keepdims=True)
        terms = unweighted.terms(bag, own, candidates)
        is_zero = np.asarray(~terms.any(axis=1))
        if bag.scopes is not None:  # Only a field that is not there counts as lacking.
            absent = ~bag.present.reshape(-1, bag.events)[plain.tables.layout.input_tables]
            is_zero[:, :-1] = (unweighted.sources() @ absent).T
        terms -= terms[:, :1].copy()  # Only differences matter, and small ones keep more digits.
        biases = np.array([numbers.get(label, len(biased)) for label in scores.classes])[candidates]
        by_candidate = (filled(each, size) for each in (gaps, terms, biases))
        measured = places, *by_candidate, is_zero, filled(stands_for, size, ABSENT)
        found.append([each[scores.evidence > 0] for each in measured])
        yield
    arrays = [np.concatenate(each) for each in zip(*found, strict=True)]
    return Measured._make(arrays) if arrays and len(arrays[0]) else None


def _is_better(
    fitted: Floats, plain: Floats, stands_for: Floats, weights: Floats, by_chance: float
) -> bool:
    """Tell whether the weights save more loss than chance would, and lose no real accuracy."""
    saved = losses(plain, stands_for, plain[:, 0], 1.0) - losses(
        fitted, stands_for, fitted[:, 0], 1.0
    )
    saved[[saved.argmin(), saved.argmax()]] = 0  # No single outlier decides.
    gained = (fitted[:, 0] == 0).astype(float) - (plain[:, 0] == 0)
    return bool(
        weights @ saved > by_chance and weights @ gained >= -2 * np.sqrt(weights @ gained**2)
    )
