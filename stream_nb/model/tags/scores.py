"""Score each tag on its own: its log-odds are the terms of `kernels.tags`, each times a weight.

A *newcomer* is a tag that the fit did not see, or saw too little of. Lifts over so small a prior
are huge, so it goes by ‖d₊‖ alone: by features that come mostly with it. Under `scope` it is a
band that the fit saw too little of, as when the first small tenant joins some large ones. That goes
by the plain formula, with weights that suit small tenants.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_nb.counts import Bag
from stream_nb.counts.bag import NONE
from stream_nb.counts.gathering import NOBODY, Gathering
from stream_nb.fields.counted import Words
from stream_nb.kernels import tags as k
from stream_nb.kernels.types import Floats, Ints, Mask
from stream_nb.model.floods import FloodGuard
from stream_nb.model.scores import DecisionFunction, Scores, Weights
from stream_nb.model.tables import Tables
from stream_nb.model.tags.by_tag import ByTag, Tags
from stream_nb.model.tags.weights import Linear, TagWeights, discriminant, unpacked
from stream_nb.spec import Spec

Margin = tuple[str, str, float]  # a field, a feature and its weight

PLAIN_WORDS, PLAIN_PAIRS = 6.0, 2.4  # the weights of Σ d / z, until there is a fit
NEWCOMER_START, NEWCOMER_SLOPE = -6.0, 6.5
NEW_BAND_START, NEW_BAND_PRIOR, NEW_BAND_SCALE = -1.0, 0.5, 1.25
AT_ONCE = 4_000_000  # events × terms × tags
KEPT_PATTERNS = 512
_OF_CATEGORIES = k.SUM_L, k.SUM_D, k.UP_L, k.SIZE  # Of one feature, the others say no more.


class TagFunction(DecisionFunction):
    """`own` numbers the sets, as `tables.classes_of` does. The scores' `classes` are the tags."""

    guard: FloodGuard

    def __init__(
        self, spec: Spec, tables: Tables, weights: Weights | None = None, rivals: Iterable[str] = ()
    ) -> None:
        self.spec, self.tables, self.weights, self.guard = spec, tables, weights, FloodGuard(tables)
        self.fitted: TagWeights | None = weights.tags if weights else None
        parts = tables.layout.parts.items()
        numbers = [each for _, part in parts for each in part.tables]
        are_words = [kind is Words for kind, part in parts for _ in part.tables]
        self.by_tag = ByTag(tables, len(numbers), self.fitted.rivals if self.fitted else rivals)
        self._gathering = Gathering(tables, numbers, self.by_tag.fill)
        self._counted = [tables.tables[number] for number, _ in numbers]
        self._starts = np.cumsum([k.FIRST, *(k.TERMS * (1 + t.pairs) for t in self._counted)])
        self.width = int(self._starts[-1])
        self._owners = np.array([[t.field == name for name in spec.fields] for t in self._counted])

        self.plain_weights, self._newcomer = np.zeros((2, self.width))
        self.plain_weights[k.PRIOR], self._newcomer[k.CONSTANT] = 1, NEWCOMER_START
        self.columns: dict[str, list[int]] = {name: [] for name in spec.fields}  # worth fitting
        for table, start, is_words in zip(self._counted, self._starts, are_words, strict=False):
            for group, plain in enumerate([PLAIN_WORDS, PLAIN_PAIRS][: 1 + table.pairs]):
                at = int(start) + group * k.TERMS
                self.plain_weights[at + k.SUM_D] = 0 if table.group else plain
                self._newcomer[at + k.NORM_D] = 0 if table.group else NEWCOMER_SLOPE
                terms = range(k.TERMS) if is_words else _OF_CATEGORIES
                self.columns[table.field] += [at + term for term in terms]
        if spec.scope:
            self._newcomer = NEW_BAND_SCALE * self.plain_weights
            self._newcomer[[k.CONSTANT, k.PRIOR]] = NEW_BAND_START, NEW_BAND_PRIOR
        self._kinds: list[str] | None = None

    def scores(self, bag: Bag, own: Ints = NOBODY) -> "TagScores":
        with self.guard:
            odds, known, _ = self.measure(bag, own, keeps_terms=False)
            tags, evidence = self.by_tag.tags, known.sum(axis=1)
            if self.fitted and self.fitted.parts:
                self._rescore(bag, own, odds, self.fitted.parts.applies(self.fields_known(known)))
            if not evidence.all():
                blank = np.flatnonzero(evidence == 0)
                odds[blank] = tags.prior[tags.runs(blank)]
            if self.tables.repeats and not (len(own) or self.tables.is_scoped):
                for event, copies in zip(*self.guard.repeated(bag), strict=True):
                    [having] = self.by_tag.summed(np.exp(copies))
                    odds[event] = np.log((having + 0.01) / (np.exp(copies).sum() - having + 0.01))
        odds.clip(tags.by_event(tags.least, bag.events), tags.by_event(tags.most, bag.events), odds)
        return TagScores(self, bag, own, tags, odds, evidence)

    def measure(
        self, bag: Bag, own: Ints, *, keeps_terms: bool
    ) -> tuple[Floats, Ints, NDArray[np.float32]]:
        """Within the guard, give the weighted sums, the known features by table, and the terms."""
        self._uses = self._gathering.uses(bag, NONE, own)
        if self._kinds is not self.by_tag.kinds:
            self._arrange(self.by_tag.kinds)
        tags, weights = self.by_tag.tags, self._whole[None]
        if self.tables.is_scoped:
            weights = np.ascontiguousarray(self._whole[:, tags.kinds].swapaxes(0, 1))
        terms = np.empty((bag.events if keeps_terms else 1, *weights.shape[1:]), np.float32)
        sums = np.zeros((bag.events, weights.shape[2]), np.float32)
        known = np.zeros((bag.events, len(self._counted)), np.int64)
        k.score(
            self.by_tag.block, self._gathering.block.tables, self._starts, self._uses, bag.edges,
            tags.prior, weights, terms.reshape(len(terms), -1), sums, known,
        )  # fmt: skip
        return sums.astype(float), known, terms

    def fields_known(self, known: Ints) -> Mask:
        """Tell, by event and field, whether the model knows anything of it."""
        return np.asarray((known > 0) @ self._owners)

    def margins(self, bag: Bag, tags: list[int]) -> Iterator[tuple[float, list[Margin]]]:
        """For some tags of a bag's one event, give the log-odds before any feature, and theirs.

        A sum is shared out as it was made, a norm by the squares, and a maximum goes to its
        feature. What the length of the event and its other tags add is not listed.
        """
        with self.guard:
            _, known, terms = self.measure(bag, NOBODY, keeps_terms=True)
        has, [prior], weights = self.fields_known(known), self.by_tag.tags.prior, self._whole
        if self.fitted and self.fitted.parts and self.fitted.parts.applies(has)[0]:
            weights = self._for_pattern(has[0])
        weights = weights[:, self.by_tag.tags.kinds[0]]
        if has.any():
            prior = weights[k.CONSTANT] + weights[k.PRIOR] * prior
        groups = []
        for t, number in enumerate(self._gathering.block.tables["number"].tolist()):
            at = np.arange(bag.edges[number], bag.edges[number + 1])
            at = at[self._uses[at] > 0]
            is_pair = self.by_tag.block.features["is_pair"][self._uses[at]]
            for group in np.unique(is_pair).tolist():
                some, start = at[is_pair == group], self._starts[t] + group * k.TERMS
                names = self.tables.vocabulary.names(bag.rows[some])
                values = k.values_of(self.by_tag.block, self._uses[some], t)
                groups.append(
                    (t, values.reshape(len(some), 2, -1), slice(start, start + k.TERMS), names)
                )
        for tag in tags:
            found: list[Margin] = []
            for t, values, span, names in groups:
                shares = _shares(
                    values[:, :, tag], terms[0, span, tag], weights[span, tag]
                ).tolist()
                found += zip([self._counted[t].title] * len(names), names, shares, strict=True)
            yield float(prior[tag]), found

    def _rescore(self, bag: Bag, own: Ints, odds: Floats, is_incomplete: Mask) -> None:
        incomplete = np.flatnonzero(is_incomplete)
        step = AT_ONCE // (self.width * odds.shape[1]) + 1
        for start in range(0, len(incomplete), step):
            events = incomplete[start : start + step]
            some = bag.only(events), own[events] if len(own) else NOBODY
            _, known, terms = self.measure(*some, keeps_terms=True)
            tags, patterns = self.by_tag.tags, self.fields_known(known)
            runs = tags.runs(np.arange(len(events)))
            for event, run, has, its in zip(events, runs, patterns, terms, strict=True):
                weights = self._for_pattern(has)
                if self.tables.is_scoped:
                    weights = weights[:, tags.kinds[run]]
                odds[event, : its.shape[1]] = np.einsum("wt,wt->t", its, weights)

    def _for_pattern(self, has: Mask) -> NDArray[np.float32]:
        """Give the weights for an event that has only some fields; see `model.tags.weights`."""
        assert self.fitted
        assert self.fitted.parts
        if (key := has.tobytes()) not in self._patterns:
            if len(self._patterns) >= min(KEPT_PATTERNS, AT_ONCE / self._whole.size):
                self._patterns.clear()
            constant, of_prior, of_joint, of_sum = self.fitted.parts.blends[int(has.sum()) - 1]
            starts, factors = discriminant(self._moments, has)
            factors = of_joint * factors + of_sum * has[:, None]
            weights = self._lifts * factors[self._field_of]
            weights[: k.FIRST] = (self._intercepts * factors[:, None]).sum(axis=0)
            weights[k.CONSTANT] += constant + of_joint * starts
            weights[k.PRIOR] += of_prior
            self._patterns[key] = np.where(self._is_new, self._whole, weights).astype(np.float32)
        return self._patterns[key]

    def _arrange(self, tags: list[str]) -> None:
        """Lay the weights out as terms × tags, or under `scope` as terms × bands."""
        plain, fitted = Linear(list(range(self.width)), self.plain_weights.tolist()), self.fitted
        self._kinds = tags
        self._whole = (fitted.whole if fitted else plain).matrix(self.width, tags)
        established = set(fitted.established if fitted else tags)
        self._is_new = np.array([tag not in established for tag in tags], bool)
        self._whole[:, self._is_new] = self._newcomer[:, None]
        if not (fitted and fitted.parts):
            return
        self._lifts, self._field_of = np.zeros_like(self._whole), np.zeros(self.width, np.int64)
        self._intercepts = np.zeros((len(self.columns), k.FIRST, len(tags)))
        for field, linear in enumerate(fitted.parts.alone):
            matrix = linear.matrix(self.width, tags)
            self._lifts += matrix
            self._field_of[linear.columns], self._intercepts[field] = field, matrix[: k.FIRST]
        self._intercepts[:, k.PRIOR] -= 1
        self._moments = unpacked(fitted.parts.moments, tags, len(self.columns))
        self._patterns: dict[bytes, NDArray[np.float32]] = {}


def _shares(values: Floats, terms: Floats, weights: Floats) -> Floats:
    """`values` is features × l and d, and the terms of those come in pairs."""
    ups, added = np.maximum(values, 0).astype(float), terms * weights
    shares: Floats = values @ weights[k.SUM_L :][:2] + ups @ weights[k.UP_L :][:2]
    shares /= np.sqrt(len(values))
    shares += ups**2 / np.maximum((ups**2).sum(axis=0), 1e-30) @ added[k.NORM_L :][:2]
    np.add.at(shares, values.argmax(axis=0), added[k.MAX_L :][:2])
    return shares


class TagScores(Scores):
    """`joint` holds each tag's log-odds, which do not compete as classes' scores do."""

    function: TagFunction

    def __init__(
        self, function: TagFunction, bag: Bag, own: Ints, tags: Tags, odds: Floats, evidence: Ints
    ) -> None:
        self.function, self.bag, self.own = function, bag, own
        self.tags, self.classes, self.sums = tags, tags.lists[0], odds
        self.known = evidence[:, None].astype(float)
        self.best = odds.argmax(axis=1)

    def names(self, classes: Ints) -> Any:
        events = np.arange(len(classes)).repeat(classes.size // len(classes))
        return np.array(self.tags.named(events, classes.ravel()), object).reshape(classes.shape)

    @property
    def joint(self) -> Floats:
        return self.sums

    @property
    def chances(self) -> Floats:
        chances = np.negative(self.sums)  # In place, since fresh memory costs more than the sums.
        np.exp(chances, chances)
        chances += 1
        return np.asarray(np.reciprocal(chances, chances))

    @property
    def log_posteriors(self) -> Floats:
        return np.asarray(-np.logaddexp(0, -self.sums))

    def losses(self, labels: list[str]) -> Floats:
        """Give each event's log loss, summed over the tags."""
        tags = self.tags
        truth = tags.truth(labels) & tags.by_event(tags.known, len(labels))
        return np.asarray(np.logaddexp(0, np.where(truth, -self.sums, self.sums)).sum(axis=1))
