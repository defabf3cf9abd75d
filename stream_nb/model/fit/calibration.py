"""Turn scores into a confidence that can be trusted.

1. A temperature τ softens the scores: `softmax(score · scale / τ)`.
2. An isotonic curve maps the chosen class's probability to how often such a choice was right. Its
   steps are smoothed towards the temperature's answer, as strongly as cross-validation finds best.
3. Each class shifts the log-odds of that, so that a rare class is not judged by the common ones.
   Under `scope`, the shift comes instead from how little the event's scope has learned, and a
   scope with enough trials adds its own.

All three are fitted on *trials*: labelled events, each scored by a model that had not learned it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct

from stream_nb.kernels import posteriors
from stream_nb.kernels.types import Floats, Ints, Mask
from stream_nb.model.scores import Scores, Weights
from stream_nb.spec import Spec

EXACT, SAMPLED = 24, 8  # A trial keeps so many leading classes, and so many for all the others.
QUANTILES = np.linspace(0, 1, 201)
UNFAMILIAR = -1e9


SMOOTHINGS = (10, 30, 100, 300, 1000, 3000)  # to try, in trials; see `_Steps.smoothed`
CURVE_FOLDS = 5
SHIFT_PENALTY = 4.0  # A class's shift is thought to be about ±0.5 until its trials say otherwise.
SLOPE_PENALTY = 0.5
LEAST_FOR_SHIFT = 30  # trials of a scope


class Curve(NamedTuple):
    """The knots of the map from a chance to how often such a choice was right."""

    top: Sequence[float]
    accuracy: Sequence[float]

    @classmethod
    def fit(cls, chances: Floats, right: Mask, weights: Floats) -> "Curve":
        smoothing = _best_smoothing(chances, right, weights)
        return _Steps.fit(chances, right, weights).smoothed(smoothing)

    @property
    def knots(self) -> Floats:
        """As the kernels take them, starting from the origin."""
        return np.array([[0, *self.top], [0, *self.accuracy]], float)

    def shifts(
        self, chances: Floats, guesses: Any, right: Mask, weights: Floats, start: Any = 0.0
    ) -> dict[str, float]:
        """Fit the shift in log-odds of each class guessed, by Newton steps of at most 1."""
        numbers: dict[str, int] = {}
        classes = np.array([numbers.setdefault(label, len(numbers)) for label in guesses], np.int64)
        shifts = np.zeros(len(numbers))
        for _ in range(8):
            p = self._confidence(chances, start + shifts[classes])
            slope = np.bincount(classes, weights * (right - p)) - SHIFT_PENALTY * shifts
            curvature = np.bincount(classes, weights * p * (1 - p)) + SHIFT_PENALTY
            shifts += (slope / curvature).clip(-1, 1)
        return dict(sorted(zip(numbers, shifts.round(4).tolist(), strict=True)))

    def slopes(self, chances: Floats, terms: Floats, right: Mask, weights: Floats) -> list[float]:
        """Do the same for the weights of `_youth_terms`, which take the place of classes."""
        slopes, penalty = np.zeros(terms.shape[1]), SLOPE_PENALTY * np.eye(terms.shape[1])
        for _ in range(8):
            p = self._confidence(chances, terms @ slopes)
            curvature = (terms.T * weights * p * (1 - p)) @ terms + penalty
            step = np.linalg.solve(curvature, weights * (right - p) @ terms - penalty @ slopes)
            slopes += step / max(abs(step).max(), 1)
        return list(slopes.round(4).tolist())

    def brier_score(self, chances: Floats, right: Mask, weights: Floats) -> float:
        unshifted = self._confidence(chances, np.zeros(len(chances)))
        return float((unshifted - right) ** 2 @ weights)

    def _confidence(self, chances: Floats, shifts: Floats) -> Floats:
        confidence, evidence = chances.copy(), np.ones((len(chances), 2))
        each, untold = np.arange(len(shifts)), np.full(len(shifts), 1e12)
        posteriors.calibrate(confidence, each, evidence, self.knots, np.exp(shifts), untold, 0.0)
        return confidence


class _Steps(NamedTuple):
    """The flat stretches of an isotonic regression."""

    top: Floats  # the mean chance of each step's trials
    right: Floats  # the weight of its trials that were right
    size: Floats  # the weight of all its trials

    @classmethod
    def fit(cls, chances: Floats, right: Mask, weights: Floats) -> Self:
        from scipy.optimize import isotonic_regression  # slow to import

        top, place = np.unique(chances.round(9), return_inverse=True)
        size, hits = np.bincount(place, weights), np.bincount(place, right * weights)
        starts = isotonic_regression(hits / size, weights=size).blocks[:-1]
        top, hits, size = (np.add.reduceat(x, starts) for x in (top * size, hits, size))
        return cls(top / size, np.asarray(hits, float), np.asarray(size, float))

    def smoothed(self, trials: int) -> Curve:
        """Add to each step so many imaginary trials, which are right as often as its `top` says."""
        accuracy = (self.right + trials * self.top) / (self.size + trials)
        return Curve(self.top.tolist(), np.maximum.accumulate(accuracy).tolist())


def _best_smoothing(chances: Floats, right: Mask, weights: Floats) -> int:
    """Choose by cross-validation. Where the temperature is enough, the steps add only noise."""
    fold = np.arange(len(chances)) % CURVE_FOLDS
    errors = np.zeros(len(SMOOTHINGS))
    for held in (fold == number for number in range(CURVE_FOLDS) if len(chances) > 1):
        steps = _Steps.fit(chances[~held], right[~held], weights[~held])
        held_out = chances[held], right[held], weights[held]
        errors += [steps.smoothed(trials).brier_score(*held_out) for trials in SMOOTHINGS]
    return SMOOTHINGS[errors.argmin()]


class Trials(NamedTuple):
    """The first four arrays are trials × kept classes, and the others are by trial."""

    gaps: Floats  # how far each class is behind the best, scaled for the amount of evidence
    stands_for: Floats  # how many classes each kept one stands for
    handicaps: Floats  # what `balance` takes from each
    labels: Any
    truth: Any
    true_gap: Floats
    familiarity: Floats
    weights: Floats
    youth: Any = None  # under `scope`
    scopes: Any = None  # their digests

    @classmethod
    def of(cls, scores: Scores, labels: Sequence[str], weights: Floats | None = None) -> Self:
        places = {label: place for place, label in enumerate(scores.classes)}
        truth = np.array([places.get(label, -1) for label in labels])
        usable = (truth >= 0) & (scores.evidence > 0)
        gaps, truth = scores.gaps[usable], truth[usable]
        ranks, stands_for = _kept_ranks(len(places))
        kept, names = np.argsort(-gaps, axis=1)[:, ranks], np.array(scores.classes, object)
        handicaps = scores.function.spec.balance * np.where(scores.priors[2], scores.priors[0], 0)
        handicaps = np.broadcast_to(handicaps, scores.joint.shape)
        trials = cls(
            np.take_along_axis(gaps, kept, axis=1),
            np.broadcast_to(stands_for, kept.shape),
            np.take_along_axis(handicaps[usable], kept, axis=1),
            names[kept],
            names[truth],
            gaps[np.arange(len(truth)), truth],
            familiarity(scores)[usable],
            np.ones(len(truth)) if weights is None else weights[usable],
        )
        if (scopes := scores.bag.scopes) is None:
            return trials
        digests = scores.function.tables.scope_digests
        named = np.array([digests[scope] for scope in scopes[usable].tolist()], object)
        return trials._replace(youth=youth(scores)[usable], scopes=named)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Parts with fewer classes than others are padded with classes that have no chance."""
        width = max(part.gaps.shape[1] for part in parts)

        def widened(array: Any, fill: float) -> Any:
            missing = width - array.shape[1] if array.ndim == 2 else 0
            return np.pad(array, ((0, 0), (0, missing)), constant_values=fill) if missing else array

        def joined(name: str) -> Any:
            fill = -np.inf if name == "gaps" else 0
            arrays = [getattr(part, name) for part in parts]
            if name in cls._field_defaults:
                return None if arrays[0] is None else np.concatenate(arrays)
            return np.concatenate([widened(array, fill) for array in arrays])

        return cls(*map(joined, cls._fields))


class Fit(Struct, frozen=True, dict=True):
    """All that is fitted for one model: its calibration, its scale of novelty and any weights."""

    settings: list[Any]  # the variant, α, prior and any balance for which it holds
    trials: int
    events: int  # in the model when it was fitted
    temperature: float
    top: list[float]  # the curve's knots: a softened probability …
    accuracy: list[float]  # … and how often it was right
    classes: dict[str, int] = {}  # the model's events by class when it was fitted, if recorded
    shifts: dict[str, float] = {}  # by class, or by the digest of a scope
    familiarity: list[float] = []  # its quantiles among the events learned
    weights: Weights | None = None
    loss: float | None = None  # on the first few examples; older fits, which are redone, lack it
    slopes: list[float] = []  # of `_youth_terms`

    @classmethod
    def of(
        cls, spec: Spec, trials: Trials, classes: Mapping[str, int], weights: Weights | None = None
    ) -> Self:
        temperature = best_temperature(
            trials.gaps, trials.stands_for, trials.true_gap, trials.weights
        )
        soft = trials.gaps / temperature
        chosen = np.arange(len(soft)), (soft - trials.handicaps).argmax(axis=1)
        chances = np.exp(soft[chosen]) / (np.exp(soft) * trials.stands_for).sum(axis=1)
        guesses, w = trials.labels[chosen], trials.weights
        right = guesses == trials.truth
        curve, slopes = Curve.fit(chances, right, w), list[float]()
        if spec.scope:
            terms = _youth_terms(trials.youth, chances)
            slopes, tried = curve.slopes(chances, terms, right, w), Counter(trials.scopes)
            shifts = curve.shifts(chances, trials.scopes, right, w, terms @ slopes)
            shifts = {scope: s for scope, s in shifts.items() if tried[scope] >= LEAST_FOR_SHIFT}
        else:
            shifts = curve.shifts(chances, guesses, right, w)
        return cls(
            spec.fit_settings,
            round(w.sum()),
            sum(classes.values()),
            temperature,
            list(curve.top),
            list(curve.accuracy),
            {} if spec.scope else dict(classes),
            shifts,
            np.quantile(trials.familiarity, QUANTILES, weights=w, method="inverted_cdf").tolist(),
            weights,
            slopes=slopes,
        )

    def holds_for(self, spec: Spec) -> bool:
        return self.settings == spec.fit_settings

    def choose(self, scores: Scores) -> tuple[Ints, Floats]:
        """Give each event's class, and the chance that it is right. With no evidence, its prior."""
        chosen, chances = scores.choose(self.temperature)
        kinds, sizes, known = chosen, scores.priors[2, 0], scores.known
        if scores.bag.scopes is None:
            odds = self._odds(scores.classes)
        else:
            kinds, sizes = np.arange(len(chosen)), scores.priors[2].sum(axis=1)
            terms = _youth_terms(youth(scores), chances)
            known = abs(scores.known)  # This undoes `CALIBRATED`: the class may be yet to come.
            odds = self._odds(scores.function.tables.scope_digests)[scores.bag.scopes]
            odds *= np.exp(terms[:, : len(self.slopes)] @ self.slopes)
        shown = self._knots, odds, sizes, float(self.trials)
        posteriors.calibrate(chances, kinds, known, *shown)
        return chosen, chances

    def probabilities(self, scores: Scores) -> Floats:
        """Give the chosen class its confidence, and share the rest among the others."""
        classes, chosen = len(scores.classes), self.choose(scores)
        return posteriors.probabilities(*scores.summed, self.temperature, classes, *chosen)

    def novelty(self, scores: Scores) -> Floats | None:
        """Give the share of learned events that looked more familiar than each of these."""
        if not self.familiarity:
            return None
        return posteriors.novelty(familiarity(scores), scores.known, self._novelties)

    def _odds(self, classes: list[str]) -> Floats:
        """Give each class's shift as a factor of the odds, cached until the classes change."""
        kept: tuple[list[str], Floats] | None = self.__dict__.get("odds")
        if not kept or kept[0] is not classes:
            kept = self.__dict__["odds"] = classes, np.exp([self.shifts.get(c, 0) for c in classes])
        return kept[1]

    @cached_property
    def _knots(self) -> Floats:
        return Curve(self.top, self.accuracy).knots

    @cached_property
    def _novelties(self) -> Floats:
        return np.array([self.familiarity, 1 - QUANTILES])


UNFITTED = Fit([], 0, 0, 1.0, [1.0], [1.0])  # It only scales for the evidence, and limits.


def youth(scores: Scores) -> Floats:
    """Measure in three ways how little each event's scope has learned.

    The more of its events are the first of their class, the likelier is the next to be so too.
    """
    sizes = scores.priors[2]
    events, classes, single = (each.sum(axis=1) for each in (sizes, sizes > 0, sizes == 1))
    return np.transpose([classes / events, single / events, 1 / np.sqrt(events)])


def _youth_terms(youth: Floats, chances: Floats) -> Floats:
    """A young scope is less often right, and its sureness counts for less."""
    terms = np.column_stack([np.ones(len(chances)), youth])
    return np.hstack([terms, terms * np.log(1.001 - chances)[:, None]])


def familiarity(scores: Scores) -> Floats:
    """Measure how like the learned events each is: how far its best class is above the average.

    A model with vectors has a better measure: the best class's probability, times the cosine
    between the event and that class's mean. So has one of numbers alone: how near they are to the
    best class's. In any model, a number far outside those learned makes an event `UNFAMILIAR`.
    """
    kinds = scores.function.evidence
    for kind in kinds:
        if (apart := kind.strangeness(scores.bag, scores.own, scores.best)) is not None:
            near = -apart if len(kinds) == 1 else _likeness(scores)
            return np.where(apart < np.inf, near, UNFAMILIAR)
    return _likeness(scores)


def _likeness(scores: Scores) -> Floats:
    for kind in scores.function.evidence:
        if (resemblance := kind.resemblance(scores.bag, scores.own, scores.best)) is not None:
            return np.asarray(resemblance / np.exp(scores.gaps).sum(axis=1))
    return posteriors.prominence(*scores.summed, scores.priors)


def best_temperature(
    gaps: Floats, stands_for: Floats | float, true_gap: Floats, weights: Floats
) -> float:
    from scipy.optimize import minimize_scalar  # slow to import

    # One more trial is taken to be wrong by the usual lead. Otherwise trials that were all right
    # would drive the temperature to zero, and any lead, however narrow, would become a certainty.
    lead = -np.median(np.sort(gaps, axis=1)[:, -2:][:, 0])

    def loss(log_temperature: float) -> float:
        temperature = np.exp(log_temperature)
        return float(weights @ losses(gaps, stands_for, true_gap, temperature) + lead / temperature)

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 5), options={"xatol": 0.02}).x))


def losses(
    gaps: Floats, stands_for: Floats | float, true_gap: Floats, temperature: float
) -> Floats:
    """Give each event's log loss, bounded so that no outlier decides anything alone."""
    p = np.exp(true_gap / temperature) / (np.exp(gaps / temperature) * stands_for).sum(axis=1)
    return np.asarray(-np.log(p + 1e-6))


def _kept_ranks(classes: int) -> tuple[Ints, Floats]:
    """Give the ranks of the classes that a trial keeps, and how many each stands for."""
    if classes <= EXACT + SAMPLED:
        return np.arange(classes), np.ones(classes)
    sampled = np.geomspace(EXACT, classes, SAMPLED + 1).round()
    edges = np.unique(np.append(np.arange(EXACT), sampled))
    return ((edges[:-1] + edges[1:] - 1) // 2).astype(np.int64), np.diff(edges)
