"""Score a batch of events: the prior plus each kind of field's evidence."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_nb.counts import Bag, Delta
from stream_nb.counts.gathering import NOBODY
from stream_nb.fields.counted import Words
from stream_nb.fields.field import Fitted
from stream_nb.kernels import posteriors
from stream_nb.kernels.posteriors import GONE
from stream_nb.kernels.types import Floats, Ints, Mask
from stream_nb.model.floods import FloodGuard
from stream_nb.model.partial import Partial, PartialWeights
from stream_nb.model.tables import Tables
from stream_nb.model.tags.weights import TagWeights
from stream_nb.spec import Spec

T = TypeVar("T")

KEPT_FUNCTIONS = 3
MOST_SCORES = 1_000_000  # events × classes in a batch
MOST_TERMS = 4_000_000  # events × classes × weights, at a time
MOST_TABLES = 32_000  # in a block
FEW_LEADERS = 100  # For more, sorting is quicker than picking.
PLAIN_WEIGHT = 0.5  # about what a fit makes of the plain formula
_NOTHING: Floats = np.zeros(0)
_NO_EVENTS: Ints = np.zeros(0, np.int64)
_FIRST: Ints = np.zeros(1, np.int64)


class Weights(Struct, frozen=True):
    """What a fit found that changes the scores."""

    evidence: dict[str, Fitted]
    prior: float = 1.0  # the power of the learned prior
    biases: dict[str, float] = {}
    classes: list[str] | None = None  # those that it holds for; any other is a newcomer
    is_plain: bool = False  # The variant keeps its plain formula, and `evidence` has only spreads.
    tolerance: dict[str, float] = {}  # see `FloodGuard`
    partial: Partial | None = None
    tags: TagWeights | None = None  # A model of tags has only these.

    def plain(self) -> "Weights":
        spreads = {name: Fitted([], f.spread) for name, f in self.evidence.items() if f.spread}
        return Weights(spreads, is_plain=True, tolerance=self.tolerance)


class Scores:
    """Log scores of a bag's events by class. They must be used before the tables change.

    Under `scope`, each event has its own scope's classes. `names` tells them, and `classes` does so
    only if all the events have one scope.
    """

    __slots__ = (
        *("bag", "best", "classes", "known", "own", "plain", "priors", "function", "sums"),
        *("incomplete", "patterns"),
    )

    def __init__(self, function: "DecisionFunction", bag: Bag, own: Ints) -> None:
        self.function, self.bag, self.own = function, bag, own
        tables = function.tables
        self.classes, self.priors = tables.classes_of(bag), function.priors(bag, own)
        width = len(self.classes if tables.is_scoped else tables.order)  # with any empty columns
        self.sums: Floats = np.zeros((bag.events, width))
        self.known: Floats = np.zeros((bag.events, 2))  # its known features, and their weight
        for evidence in function.evidence:
            evidence.add(bag, own, self.sums, self.known)
        self.best = posteriors.add_priors(self.sums, self.known, self.priors)
        self.incomplete = _NO_EVENTS  # the events that were rescored for the inputs that they lack
        if function.partial:
            self._rescore_incomplete(function.partial)
        self.plain = self._place_newcomers(function.plain) if function.plain else None
        may_repeat = tables.repeats and not (len(own) or tables.is_scoped)
        if may_repeat and isinstance(function.guard, FloodGuard):
            self._answer_repeats(*function.guard.repeated(bag))

    def _rescore_incomplete(self, partial: PartialWeights) -> None:
        bag, layout = self.bag, self.function.tables.layout
        # A small scope often knows nothing of a value, and the fit allows for that.
        edges = bag.edges if bag.scopes is None else np.append(0, bag.present.cumsum())
        self.incomplete, self.patterns = posteriors.incomplete(
            edges, layout.input_tables, bag.numbers, self.known,
            partial.required, partial.most_absent,
        )  # fmt: skip
        if not len(self.incomplete):
            return
        weights, unweighted = partial.of_each(list(self.patterns)), self.function.unweighted
        classes, biases = len(self.classes), self.function.partial_biases
        asked = self.priors[0] - unweighted.priors(bag, self.own)[0]
        asked = np.broadcast_to(asked, self.joint.shape)
        step = max(MOST_TERMS // (classes * weights.shape[1]), 1)
        for start in range(0, len(weights), step):
            events, theta = self.incomplete[start : start + step], weights[start : start + step]
            own = self.own[events] if len(self.own) else NOBODY
            everyone = np.tile(np.arange(classes), (len(events), 1))
            terms = unweighted.terms(bag.only(events), own, everyone)
            sums = np.einsum("ecw,ew->ec", terms, theta[:, :-1]) + theta[:, -1:] * biases[:classes]
            self.joint[events] = np.where(terms[:, :, -1] > GONE, sums + asked[events], GONE)
        self.known[self.incomplete, 1] = posteriors.CALIBRATED
        self.best[self.incomplete] = self.joint[self.incomplete].argmax(axis=1)

    def _place_newcomers(self, function: "DecisionFunction") -> "Scores":
        """Rescore the *newcomers*: classes that the fit did not see, or saw too little of.

        Weights that were fitted on large classes say nothing of a small one. So a newcomer is put
        as far from the best of the other classes as the plain formula puts it.
        """
        plain, joint, is_new = function.scores(self.bag, self.own), self.joint, self.function.is_new
        ours, theirs = (each[:, ~is_new].max(axis=1)[:, None] for each in (joint, plain.joint))
        placed = ours + (plain.joint[:, is_new] - theirs) * PLAIN_WEIGHT * plain.scale[:, None]
        joint[:, is_new] = np.where(self.known[:, :1], placed, joint[:, is_new])
        self.best = joint.argmax(axis=1)
        return plain

    def _answer_repeats(self, events: list[int], copies: Floats) -> None:
        if events:
            asked = self.priors[0] - np.log(self.priors[2] + 1)  # nothing, if the prior is learned
            self.joint[events], self.known[events, 1] = copies + asked, posteriors.CALIBRATED
            self.best[events] = self.joint[events].argmax(axis=1)

    def names(self, classes: Ints) -> Any:
        """Name some classes, with one or a row for each event."""
        tables, scopes = self.function.tables, self.bag.scopes
        if scopes is None:
            return tables.own_names[classes]
        return tables.own_names[(classes.T + tables.spans[scopes, 0]).T]

    @property
    def joint(self) -> Floats:
        return self.sums[:, : len(self.classes)]

    @property
    def evidence(self) -> Ints:
        """How many of each event's features the model knew."""
        return self.known[:, 0].astype(np.int64)

    @property
    def scale(self) -> Floats:
        """What makes each event's scores comparable with those of events with less evidence."""
        return posteriors.scales(self.known, self.function.is_fitted)

    @property
    def gaps(self) -> Floats:
        """How far each class is behind the best, scaled for the amount of evidence."""
        behind = self.joint - self.joint.max(axis=1, keepdims=True)
        return np.asarray(behind * self.scale[:, None])

    @property
    def log_posteriors(self) -> Floats:
        behind = self.joint - self.joint.max(axis=1, keepdims=True)
        return np.asarray(behind - np.log(np.exp(behind).sum(axis=1, keepdims=True)))

    @property
    def summed(self) -> tuple[Floats, Floats, bool]:
        """What the kernels of `posteriors` start from."""
        return self.sums, self.known, self.function.is_fitted

    def choose(self, temperature: float = 0.0) -> tuple[Ints, Floats]:
        """Give each event's class under `balance`, and its probability: raw, or softened."""
        return posteriors.choose(*self.summed, temperature, self.priors, self.function.spec.balance)

    def leaders(self, top: int) -> tuple[Ints, Floats]:
        """Give each event's likeliest classes and their log-posteriors, best first."""
        top = min(top, len(self.classes))
        order = np.argsort(-self.joint, axis=1, kind="stable") if top > FEW_LEADERS else NOBODY
        return posteriors.leaders(self.sums, len(self.classes), top, order)

    def step(self, labels: Sequence[str]) -> Delta:
        """Give what a variant that is not reversible learns from these events' labels."""
        truth = np.array(labels, object)[:, None] == np.array(self.classes, object)
        errors = truth - np.exp(self.log_posteriors)
        words = [evidence for evidence in self.function.evidence if isinstance(evidence, Words)]
        return Delta.sum([evidence.step(self.bag, errors) for evidence in words])


class DecisionFunction:
    """Reads some tables under one variant, α and prior. It keeps terms until the counts change."""

    def __init__(
        self,
        spec: Spec,
        tables: Tables,
        weights: Weights | None = None,
        guard: AbstractContextManager[None] | None = None,
    ) -> None:
        self.spec, self.tables, self.weights = spec, tables, weights
        fitted = weights.evidence if weights else {}
        self.evidence = [
            kind(tables, part, spec.formula, spec.smoothing, fitted.get(kind.name))
            for kind, part in tables.layout.parts.items()
        ]
        if not guard and spec.formula.resists_floods:
            guard = FloodGuard(tables, weights.tolerance if weights else None)
        self.guard = guard or nullcontext()
        self.is_fitted = bool(weights and not weights.is_plain)
        self.partial: PartialWeights | None = None
        if weights and weights.partial:
            sources, numbers = self.unweighted.sources(), len(tables.layout.columns)
            self.partial = PartialWeights(weights.partial, sources, numbers)
        self.plain: DecisionFunction | None = None  # while there are newcomers
        self._revision, self._labels = -1, list[str]()

    def scores(self, bag: Bag, own: Ints = NOBODY) -> Scores:
        """`own` gives each event's class, by `tables.labels`, and copies to leave out."""
        with self.guard:
            return Scores(self, bag, own)

    @cached_property
    def unweighted(self) -> "DecisionFunction":
        """The variant's fitted formula, before its weights are known. It gives only `terms`."""
        fitted = self.weights.plain().evidence if self.weights else {}
        blank = {kind.name: fitted.get(kind.name, Fitted([])) for kind in self.tables.layout.parts}
        spec = replace(self.spec, prior="learned")
        return DecisionFunction(spec, self.tables, Weights(blank), self.guard)

    def terms(self, bag: Bag, own: Ints, classes: Ints) -> Floats:
        """Give what each weight multiplies: events × some classes × weights, the prior's last."""
        with self.guard:
            parts = [evidence.parts(bag, own, classes) for evidence in self.evidence]
            parts.append(np.take_along_axis(self.priors(bag, own)[0], classes, axis=1)[:, :, None])
        return np.concatenate(parts, axis=2, dtype=np.float32)

    def sources(self) -> Mask:
        """Tell which of the layout's inputs each weight's term is made from, but for the prior."""
        inputs = self.tables.layout.inputs
        terms = [(kind.name, term) for kind in self.evidence for term in kind.terms()]
        found = np.zeros((len(terms), len(inputs)), bool)
        for row, (name, term) in zip(found, terms, strict=True):
            row[[inputs[name, field] for field in term.fields]] = True
        return found

    def named(self, values: Sequence[float]) -> dict[str, Fitted]:
        """Share out the first of some weights, which are in the order of `terms`."""
        assert self.weights
        rest, spreads = iter(values), self.weights.evidence
        return {
            kind.name: Fitted([next(rest) for _ in kind.terms()], spreads[kind.name].spread)
            for kind in self.evidence
        }

    def for_pattern(self, pattern: Mask) -> "DecisionFunction":
        """Give one whose own weights are those for an event that lacks some inputs."""
        if not (self.weights and self.weights.partial and self.partial):
            return self
        [[*values, prior, bias]] = self.partial.of_each([pattern]).tolist()
        biases = {label: bias * value for label, value in self.weights.partial.biases.items()}
        weights = Weights(self.unweighted.named(values), prior, biases, self.weights.classes)
        return DecisionFunction(self.spec, self.tables, weights, self.guard)

    def priors(self, bag: Bag, own: Ints) -> Floats:
        """Within the guard, give what `posteriors.priors` describes."""
        tables, weights = self.tables, self.weights
        if self._labels is not tables.labels:
            self._labels = tables.labels
            self._given = self._given_prior()
            self._biases = self._by_class(weights.biases) if weights else _NOTHING
            if weights and weights.partial:
                self.partial_biases = self._by_class(weights.partial.biases)
            if weights and weights.classes:
                self._find_newcomers(weights)
        if bag.scopes is not None:
            firsts, sizes = tables.spans[bag.scopes].T
            return self._found_priors(firsts.copy(), sizes[0], own)
        if self._revision != tables.revision:
            self._priors = self._found_priors(_FIRST, len(self._labels), NOBODY)
            self._revision = tables.revision
        return self._priors

    def _found_priors(self, firsts: Ints, classes: int, own: Ints) -> Floats:
        tables, added = self.tables, self.spec.formula.prior_events
        return posteriors.priors(
            tables.matrix.totals, tables.order, firsts, classes, own, tables.discounts,
            self._given, added, self.weights.prior if self.weights else 1.0, self._biases,
        )  # fmt: skip

    def _by_class(self, values: dict[str, float], usual: float = 0.0) -> Floats:
        if not values:
            return np.full(len(self._labels), usual)
        return np.array([values.get(name, usual) for name in self.tables.own_names], float)

    def _find_newcomers(self, weights: Weights) -> None:
        known = set(weights.classes or ())
        self.is_new = np.array([label not in known for label in self._labels], bool)
        if self.is_new.all() or not self.is_new.any():
            self.plain = None
        elif not self.plain:
            self.plain = DecisionFunction(self.spec, self.tables, weights.plain(), self.guard)

    def _given_prior(self) -> Floats:
        prior = self.spec.class_prior
        if isinstance(prior, dict):
            return self._by_class(prior, sum(prior.values()) / len(prior))
        return np.ones(len(self._labels)) if prior == "uniform" else _NOTHING


class DecisionFunctions:
    """The last few decision functions of one model's tables.

    The tables must not refer to it: a cycle would keep a replaced model in memory.
    """

    def __init__(self) -> None:
        self._recent: list[DecisionFunction] = []

    def get(
        self,
        spec: Spec,
        tables: Tables,
        weights: Weights | None,
        kind: type[DecisionFunction] = DecisionFunction,
    ) -> DecisionFunction:
        for function in self._recent:
            if function.weights is weights and (function.spec is spec or function.spec == spec):
                return function
        function = kind(spec, tables, weights)
        self._recent = [function, *self._recent[: KEPT_FUNCTIONS - 1]]
        return function


def batches(
    events: Sequence[T], tables: Tables, most: int = 2048, classes: int = 0
) -> Iterator[Sequence[T]]:
    """Cut events into batches whose scores stay small, however many classes there are.

    Under `scope`, that is the `classes` of their scopes, for which a block needs tables as well.
    """
    size = min(most, MOST_SCORES // max(classes or len(tables.columns), 1))
    if classes:
        size = max(min(size, min(MOST_SCORES // classes, MOST_TABLES) // tables.layout.scored), 1)
    return (events[start : start + size] for start in range(0, len(events), size))
