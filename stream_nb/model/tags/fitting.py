"""Fit the tags' weights: one logistic regression on pairs of a sampled event and a tag.

Each event is scored as if it had not been learned, and the weights are few beside the pairs, so
the probabilities that come out need no further calibration. Under `scope`, bands of tags stand in
for their names here (see `model.tags.by_tag`), so a fit says nothing of any one scope.
"""

from collections import Counter
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.fields.tag_sets import by_tag
from stream_nb.kernels.tags import CONSTANT, FIRST, PRIOR, TERMS
from stream_nb.kernels.types import Floats, Ints, Mask
from stream_nb.model.fit.examples import Examples
from stream_nb.model.fit.stacking import established_classes
from stream_nb.model.tables import Tables
from stream_nb.model.tags.by_tag import BANDS
from stream_nb.model.tags.scores import AT_ONCE, TagFunction
from stream_nb.model.tags.weights import Linear, Parts, TagWeights, discriminant, unpacked
from stream_nb.spec import Spec

RIVALS = 6  # Of the tags that an event lacks, the nth likeliest is kept with a chance of this / n.
MOST_TERMS = 12_000_000  # pairs × terms
SHARED_PENALTY, BIAS_PENALTY, SLOPE_PENALTY = 1.0, 2.0, 25.0
OWN_SLOPES = 2 * TERMS  # of each field's terms: those of its words and pairs
LEAST_FOR_OWN = 10  # examples of a tag
LEAST_FOR_BAND = 20  # examples, without which it is a newcomer
MOST_STEPS, SETTLED = 25, 0.05
STEP_WORK = 100_000_000  # multiplications between two yields
REQUIRED_SHARE = 0.9
MOST_MOMENTS = 200  # tags
MOST_BLENDED, PATTERNS = 20_000, 16  # pairs, and sets of fields, for each blend
_GOLDEN = (5**0.5 - 1) / 2


class Pairs(NamedTuple):
    """In the order of their tags."""

    tags: Ints
    terms: Floats  # pairs × terms
    truth: Mask
    weights: Floats
    has: Mask  # pairs × fields: the model knew something of it

    def only(self, some: Mask | Ints) -> "Pairs":
        return Pairs._make(each[some] for each in self)


def fit(spec: Spec, tables: Tables, sample: Examples) -> Generator[None, None, TagWeights | None]:
    tags, rivals, width = BANDS, [], sample.widest
    if not spec.scope:
        events, examples = by_tag(tables.classes), by_tag(Counter(sample.labels))
        tags, width = established_classes(events, examples), len(events)
        rivals = [tag for tag in tags if events[tag] >= LEAST_FOR_OWN]
    function = TagFunction(spec, tables, rivals=rivals)
    pairs = yield from _pairs(function, sample, tags, width)
    if not pairs:
        return None
    fields = list(function.columns.values())
    whole, _ = yield from _regress(pairs, fields, function.plain_weights, tags)
    parts = (yield from _parts(function, pairs, tags)) if len(fields) > 1 else None
    if spec.scope:
        having = np.bincount(pairs.tags, pairs.truth, len(tags))
        tags = [band for band, count in zip(tags, having, strict=True) if count >= LEAST_FOR_BAND]
    return TagWeights(whole, tags, rivals, parts)


def _parts(function: TagFunction, pairs: Pairs, tags: list[str]) -> Generator[None, None, Parts]:
    alone, lifts, plain = [], np.zeros(pairs.has.shape), function.plain_weights
    for columns, has, lift in zip(function.columns.values(), pairs.has.T, lifts.T, strict=True):
        linear, scores = yield from _regress(pairs, [columns], plain, tags, has)
        alone.append(linear)
        lift[has] = scores - pairs.terms[has, PRIOR]

    moments, having = {}, np.bincount(pairs.tags, pairs.truth, len(tags))
    for tag in np.argsort(-having, kind="stable")[:MOST_MOMENTS].tolist():
        ours = pairs.tags == tag
        if LEAST_FOR_OWN <= having[tag] < np.count_nonzero(ours):
            moments[tags[tag]] = _moments(lifts[ours], pairs.truth[ours], pairs.weights[ours])
            yield

    blends, fields, random = [[0.0, 1.0, 0.0, 1.0]], len(alone), np.random.default_rng(0)
    some = random.permutation(len(lifts))[:MOST_BLENDED]
    blended, lifts, packed = pairs.only(some), lifts[some], unpacked(moments, tags, fields)
    for size in range(2, fields):
        terms = np.column_stack([blended.terms[:, :FIRST], np.zeros((len(some), 2))])
        for turn in range(PATTERNS):
            has, at = random.permutation(fields) < size, slice(turn, None, PATTERNS)
            starts, factors = discriminant(packed, has)
            joint = starts[blended.tags[at]] + (lifts[at] * factors.T[blended.tags[at]]).sum(axis=1)
            terms[at, FIRST:] = np.column_stack([joint, lifts[at] @ has])
        as_one = blended._replace(tags=np.zeros(len(some), np.int64), terms=terms)
        linear, _ = yield from _regress(
            as_one, [[FIRST, FIRST + 1]], np.array([0, 1, 0, 0.5]), [""]
        )
        blends.append(linear.matrix(FIRST + 2, [""])[:, 0].astype(float).round(4).tolist())

    required = np.average(pairs.has, axis=0, weights=pairs.weights) >= REQUIRED_SHARE
    most_absent = int(np.quantile((~pairs.has).sum(axis=1), 0.99))
    return Parts(alone, moments, blends, required.tolist(), most_absent)


def _moments(lifts: Floats, truth: Mask, weights: Floats) -> bytes:
    means = np.array([np.average(lifts[side], 0, weights[side]) for side in (~truth, truth)])
    spread = (lifts - means[truth.astype(int)]) * np.sqrt(weights / weights.sum())[:, None]
    covariance = spread.T @ spread
    covariance += np.diag(0.02 * covariance.diagonal() + 0.01)  # Fields may be copies, or blank.
    return np.vstack([means, covariance]).astype("<f4").tobytes()


def _pairs(
    function: TagFunction, sample: Examples, names: list[str], tags: int
) -> Generator[None, None, Pairs | None]:
    """Give pairs for some `names`, of the model's so many `tags`, which may change meanwhile."""
    wanted = {name: number for number, name in enumerate(names)}
    each = np.minimum(RIVALS / np.arange(1, tags + 1), 1).sum() + 1
    most, step = int(MOST_TERMS / (each * function.width)), AT_ONCE // (tags * function.width) + 1
    found = []
    for places, bag, own, labels in sample.chunks(most=most, largest=step):
        with function.guard:
            plain, known, terms = function.measure(bag, own, keeps_terms=True)
        current, has = function.by_tag.tags, function.fields_known(known)
        truth = current.truth(labels)
        numbers = np.array([wanted.get(name, -1) for name in function.by_tag.kinds])[current.kinds]
        runs = current.runs(np.arange(len(labels)))
        numbers, is_known = numbers[runs], current.known[runs]
        is_rival = is_known & ~truth
        ranks = np.where(is_rival, -plain.round(3), np.inf).argsort(axis=1, kind="stable").argsort()
        chances = np.where(truth, 1, np.minimum(RIVALS / (ranks + 1), 1))
        draws = (sample.draws[places, None] + _GOLDEN * ranks) % 1
        is_wanted = has.any(axis=1, keepdims=True) & is_known & (numbers >= 0)
        event, tag = at = np.nonzero((draws < chances) & is_wanted)
        weights = sample.weights[places][event] / chances[at]
        found.append((numbers[at], terms[event, :, tag], truth[at], weights, has[event]))
        yield
    if not any(len(part[0]) for part in found):
        return None
    pairs = Pairs._make(map(np.concatenate, zip(*found, strict=True)))
    return pairs.only(pairs.tags.argsort(kind="stable"))


def _regress(
    pairs: Pairs,
    fields: Sequence[list[int]],
    plain: Floats,
    tags: list[str],
    some: Mask | slice = slice(None),
) -> Generator[None, None, tuple[Linear, Floats]]:
    """Fit the terms of some fields by Newton's method, and give the pairs' log-odds too.

    A tag's own weights meet only its own pairs, so each step eliminates them tag by tag.
    """
    columns = [*range(FIRST), *(column for field in fields for column in field)]
    own_columns = [CONSTANT, *(column for field in fields for column in field[:OWN_SLOPES])]
    at = [columns.index(column) for column in own_columns]
    terms, truth, weights = pairs.terms[:, columns][some], pairs.truth[some], pairs.weights[some]
    edges = np.searchsorted(pairs.tags[some], np.arange(len(tags) + 1))
    spans = list(map(slice, edges[:-1], edges[1:]))
    has_own = [np.count_nonzero(truth[span]) >= LEAST_FOR_OWN for span in spans]
    penalties = np.array([BIAS_PENALTY, *[SLOPE_PENALTY] * (len(at) - 1)])
    centre = plain[columns]

    def judged(shared: Floats, own: Floats) -> tuple[float, Floats]:
        matrix = np.tile(shared, (len(tags), 1))
        matrix[:, at] += own
        rows = zip(spans, matrix.astype(np.float32), strict=True)
        scores = np.concatenate([terms[span] @ row for span, row in rows]).astype(float)
        penalty = SHARED_PENALTY * ((shared - centre) ** 2).sum() + (own**2 @ penalties).sum()
        return _loss(scores, truth, weights) + penalty / 2, scores

    shared, own = np.where(np.array(columns) < FIRST, centre, 0), np.zeros((len(tags), len(at)))
    loss, scores = judged(shared, own)
    for _ in range(MOST_STEPS):
        chances = 1 / (1 + np.exp(-scores.clip(-30, 30)))
        errors, roots = weights * (chances - truth), np.sqrt(weights * chances * (1 - chances))
        gradient, hessian = SHARED_PENALTY * (shared - centre), SHARED_PENALTY * np.eye(len(shared))
        solved, work = np.zeros((len(tags), len(at), len(shared) + 1)), 0
        for tag, span in enumerate(spans):
            spread = terms[span] * roots[span, None]
            slope, curvature = errors[span] @ terms[span], spread.T @ spread
            if has_own[tag]:
                right = np.column_stack([curvature[at], slope[at] + penalties * own[tag]])
                solved[tag] = np.linalg.solve(curvature[np.ix_(at, at)] + np.diag(penalties), right)
                taken = curvature[:, at] @ solved[tag]
                slope, curvature = slope - taken[:, -1], curvature - taken[:, :-1]
            gradient, hessian = gradient + slope, hessian + curvature
            if (work := work + spread.size * len(shared)) > STEP_WORK:
                work = 0
                yield
        step = np.linalg.solve(hessian, gradient)
        own_step, before = solved[:, :, -1] - solved[:, :, :-1] @ step, loss
        for size in 0.5 ** np.arange(12):
            tried = shared - size * step, own - size * own_step
            lower, new_scores = judged(*tried)
            yield
            if lower < loss:
                (shared, own), loss, scores = tried, lower, new_scores
                break
        if before - loss < SETTLED:
            break
    named = {tag: row for tag, row in zip(tags, own.round(4).tolist(), strict=True) if any(row)}
    return Linear(columns, shared.round(5).tolist(), own_columns, named), scores


def _loss(scores: Floats, truth: Mask, weights: Floats) -> float:
    signed = np.where(truth, -scores, scores)
    return float(weights @ (np.maximum(signed, 0) + np.log1p(np.exp(-np.abs(signed)))))
