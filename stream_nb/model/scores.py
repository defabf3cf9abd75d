"""Score a batch of events: the prior plus each kind of field's evidence."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
from msgspec import Struct

from stream_nb.counts import Bag, Delta
from stream_nb.counts.gathering import NOBODY
from stream_nb.fields.counted import Words
from stream_nb.fields.field import Fitted
from stream_nb.kernels import posteriors
from stream_nb.kernels.types import Floats, Ints
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec

T = TypeVar("T")

KEPT_SCORERS = 3
PLAIN_WEIGHT = 0.5  # about what a fit makes of the plain formula
_NOTHING: Floats = np.zeros(0)


class Weights(Struct, frozen=True):
    """What a fit found that changes the scores."""

    evidence: dict[str, Fitted]
    prior: float = 1.0  # the power of the learned prior
    biases: dict[str, float] = {}
    classes: list[str] | None = None  # those that it holds for; any other is a newcomer
    is_plain: bool = False  # The variant keeps its plain formula, and `evidence` has only spreads.


class Scores:
    """Log scores of a bag's events by class. They must be used before the tables change."""

    __slots__ = ("bag", "best", "classes", "known", "own", "plain", "priors", "scorer", "sums")

    def __init__(self, scorer: "Scorer", bag: Bag, own: Ints) -> None:
        self.scorer, self.bag, self.own = scorer, bag, own
        self.classes, self.priors = scorer.tables.labels, scorer.priors()
        self.sums = np.zeros((bag.events, len(scorer.tables.order)))  # with any empty columns
        self.known = np.zeros((bag.events, 2))  # each event's known features, and their weight
        for evidence in scorer.evidence:
            evidence.add(bag, own, self.sums, self.known)
        self.best = posteriors.add_priors(self.sums, self.known, self.priors)
        self.plain = self._place_newcomers(scorer.plain) if scorer.plain else None

    def _place_newcomers(self, scorer: "Scorer") -> "Scores":
        """Rescore the *newcomers*: classes that the fit did not see, or saw too little of.

        Weights that were fitted on large classes say nothing of a small one. So a newcomer is put
        as far from the best of the other classes as the plain formula puts it.
        """
        plain, joint, is_new = scorer.scores(self.bag, self.own), self.joint, self.scorer.is_new
        ours, theirs = (each[:, ~is_new].max(axis=1)[:, None] for each in (joint, plain.joint))
        placed = ours + (plain.joint[:, is_new] - theirs) * PLAIN_WEIGHT * plain.scale[:, None]
        joint[:, is_new] = np.where(self.known[:, :1], placed, joint[:, is_new])
        self.best = joint.argmax(axis=1)
        return plain

    @property
    def joint(self) -> Floats:
        return self.sums[:, : len(self.classes)]

    @property
    def evidence(self) -> Ints:
        """How many of each event's features the model knew."""
        return self.known[:, 0].astype(np.int64)

    @property
    def scale(self) -> Floats:
        """What makes each event's scores comparable with those of events with less evidence.

        This is the kernels' `scale_of`, for a whole batch.
        """
        if self.scorer.is_fitted:
            return np.ones(self.bag.events)
        return 1 / np.sqrt(np.maximum(1, self.known[:, 1]))

    @property
    def log_posteriors(self) -> Floats:
        behind = self.joint - self.joint.max(axis=1, keepdims=True)
        return np.asarray(behind - np.log(np.exp(behind).sum(axis=1, keepdims=True)))

    @property
    def summed(self) -> tuple[Floats, Floats, bool]:
        """What the kernels of `posteriors` start from."""
        return self.sums, self.known, self.scorer.is_fitted

    def choose(self, temperature: float = 0.0) -> tuple[Ints, Floats]:
        """Give each event's class under `balance`, and its probability: raw, or softened."""
        return posteriors.choose(*self.summed, temperature, self.priors, self.scorer.spec.balance)

    def leaders(self, top: int) -> tuple[Ints, Floats]:
        """Give each event's likeliest classes and their log-posteriors, best first."""
        return posteriors.leaders(self.sums, len(self.classes), min(top, len(self.classes)))

    def step(self, labels: Sequence[str]) -> Delta:
        """Give what a variant that is not reversible learns from these events' labels."""
        truth = np.array(labels, object)[:, None] == np.array(self.classes, object)
        errors = truth - np.exp(self.log_posteriors)
        words = [evidence for evidence in self.scorer.evidence if isinstance(evidence, Words)]
        return Delta.sum([evidence.step(self.bag, errors) for evidence in words])


class Scorer:
    """Reads some tables under one variant, α and prior. It keeps terms until the counts change."""

    def __init__(self, spec: Spec, tables: Tables, weights: Weights | None = None) -> None:
        self.spec, self.tables, self.weights = spec, tables, weights
        self.evidence = [
            kind(
                tables,
                part,
                spec.formula,
                spec.smoothing,
                weights.evidence.get(kind.name) if weights else None,
            )
            for kind, part in tables.layout.parts.items()
        ]
        self.is_fitted = bool(weights and not weights.is_plain)
        self.plain: Scorer | None = None  # while there are newcomers
        self._revision, self._labels = -1, list[str]()

    def scores(self, bag: Bag, own: Ints = NOBODY) -> Scores:
        """`own` gives each event's class, by `tables.labels`, and copies to leave out."""
        return Scores(self, bag, own)

    def priors(self) -> Floats:
        """Give two rows by class: the log prior, and the same with a fit's power and biases."""
        tables = self.tables
        if self._labels is not tables.labels:
            self._labels, self._order = tables.labels, tables.order[: len(tables.labels)]
            self._given, self._biases = self._given_prior(), _NOTHING
            if self.weights:
                self._biases = np.array([self.weights.biases.get(c, 0.0) for c in self._labels])
                self._find_newcomers(self.weights.classes)
        if self._revision != tables.revision:
            totals, added = tables.matrix.totals, self.spec.formula.prior_events
            power = self.weights.prior if self.weights else 1.0
            self._priors = posteriors.priors(
                totals, self._order, self._given, added, power, self._biases
            )
            self._revision = tables.revision
        return self._priors

    def _find_newcomers(self, established: list[str] | None) -> None:
        known = set(established or ())
        self.is_new = np.array([label not in known for label in self._labels], bool)
        is_mixed = self.is_new.any() and not self.is_new.all()
        self.plain = (self.plain or Scorer(self.spec, self.tables)) if is_mixed else None

    def _given_prior(self) -> Floats:
        prior = self.spec.class_prior
        if isinstance(prior, dict):
            usual = sum(prior.values()) / len(prior)
            return np.array([prior.get(label, usual) for label in self._labels], float)
        return np.ones(len(self._labels)) if prior == "uniform" else _NOTHING


class ScorerCache:
    """The last few scorers of one model's tables.

    The tables must not refer to it: a cycle would keep a replaced model in memory.
    """

    def __init__(self) -> None:
        self._recent: list[Scorer] = []

    def get(self, spec: Spec, tables: Tables, weights: Weights | None) -> Scorer:
        for scorer in self._recent:
            if scorer.weights is weights and (scorer.spec is spec or scorer.spec == spec):
                return scorer
        scorer = Scorer(spec, tables, weights)
        self._recent = [scorer, *self._recent[: KEPT_SCORERS - 1]]
        return scorer


def batches(events: Sequence[T], tables: Tables, most: int = 2048) -> Iterator[Sequence[T]]:
    """Cut events into batches whose scores stay small, however many classes there are."""
    size = min(most, 1_000_000 // max(len(tables.columns), 1))
    return (events[start : start + size] for start in range(0, len(events), size))
