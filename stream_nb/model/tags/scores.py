"""Score each tag on its own: its log-odds are the terms of `kernels.tags`, each times a weight.

A *newcomer* is a tag that the fit did not see, or saw too little of. Lifts over so small a prior
are huge, so it goes by ‖d₊‖ alone: by features that come mostly with it.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from stream_nb.counts import Bag
from stream_nb.counts.bag import NONE
from stream_nb.counts.gathering import NOBODY, Gathering
from stream_nb.counts.vocabulary import resized
from stream_nb.fields.counted import Words
from stream_nb.fields.tag_sets import tags_of
from stream_nb.kernels import tags as k
from stream_nb.kernels.blocks import FEATURES, Block
from stream_nb.kernels.types import Floats, Ints, Mask
from stream_nb.model.floods import FloodGuard
from stream_nb.model.scores import DecisionFunction, Scores, Weights
from stream_nb.model.tables import Tables
from stream_nb.model.tags.weights import Linear, TagWeights, discriminant, unpacked
from stream_nb.spec import Spec

Margin = tuple[str, str, float]  # a field, a feature and its weight

PLAIN_WORDS, PLAIN_PAIRS = 6.0, 2.4  # the weights of Σ d / z, until there is a fit
NEWCOMER_START, NEWCOMER_SLOPE = -6.0, 6.5
AT_ONCE = 4_000_000  # events × terms × tags
KEPT_PATTERNS = 512
SUREST = 12.0  # log-odds
_OF_CATEGORIES = k.SUM_L, k.SUM_D, k.UP_L, k.SIZE  # Of one feature, the others say no more.


class _ByTag:
    """Follows a block of counts by set, with the same features by tag."""

    def __init__(self, tables: Tables, rivals: Iterable[str]) -> None:
        self._tables, self._labels, self._rivals = tables, list[str](), set(rivals)
        self.tags: list[str] = []
        self._features, self._cells = np.zeros(256, k.TAG_FEATURE), np.zeros(1024, k.TAG_CELL)
        self._rows = np.zeros((0, 0), np.float32)

    @property
    def block(self) -> k.TagBlock:
        return k.TagBlock(
            *self._priors, self._rival_numbers, self._features, self._cells, self._rows
        )

    def fill(self, block: Block, first: int) -> None:
        if first == 1:
            self._begin(block)
        if len(self._features) < len(block.features):
            self._features = resized(self._features, first, len(block.features))
        end = block.state[FEATURES]
        while (first := k.fill(self.block, block, first, self._edges, self._members)) < end:
            if (used := int(self._features[first - 1]["end"])) + self._rows.shape[1] > len(
                self._cells
            ):
                self._cells = resized(self._cells, used, 2 * (used + self._rows.shape[1]))
            else:
                self._rows = np.concatenate([self._rows, np.empty_like(self._rows)])

    def summed(self, by_set: Floats) -> Floats:
        return np.bincount(self._members, by_set[self._owners], len(self.tags)).astype(float)

    def _begin(self, block: Block) -> None:
        if self._labels is not self._tables.labels:
            self._labels = self._tables.labels
            sets = list(map(tags_of, self._labels))
            if (tags := sorted(set[str]().union(*sets))) != self.tags:
                self.tags, self._rows = tags, np.zeros((64, 2 * len(tags)), np.float32)
            numbers = {tag: number for number, tag in enumerate(tags)}
            self._rival_numbers = np.flatnonzero([tag in self._rivals for tag in tags])
            sizes = [*map(len, sets), *[0] * (len(self._tables.order) - len(sets))]
            self._members = np.array([numbers[tag] for each in sets for tag in each], np.int64)
            self._edges, self._largest = np.cumsum([0, *sizes]), max(sizes)
            self._owners = np.repeat(np.arange(len(sizes)), sizes)
        pi = np.array([(self.summed(D) + 0.5) / (D.sum() + 1) for D in block.classes["D"]])
        self._priors = pi, np.hstack([np.log1p(-pi), -pi]).astype(np.float32)
        events = block.classes["D"].max(axis=0)
        having, lacking = self.summed(events), events.sum() - self.summed(events)
        self.prior: Floats = np.log((having + 0.5) / (lacking + 0.5))
        self.least, self.most = -np.log(lacking + 1) - SUREST, np.log(having + 1)


class TagFunction(DecisionFunction):
    """`own` numbers the sets, as `tables.labels` does. The scores' `classes` are the tags."""

    guard: FloodGuard

    def __init__(
        self, spec: Spec, tables: Tables, weights: Weights | None = None, rivals: Iterable[str] = ()
    ) -> None:
        self.spec, self.tables, self.weights, self.guard = spec, tables, weights, FloodGuard(tables)
        self.fitted: TagWeights | None = weights.tags if weights else None
        parts = tables.layout.parts.items()
        numbers = [each for _, part in parts for each in part.tables]
        are_words = [kind is Words for kind, part in parts for _ in part.tables]
        self.by_tag = _ByTag(tables, self.fitted.rivals if self.fitted else rivals)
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
        self._tags: list[str] | None = None

    def scores(self, bag: Bag, own: Ints = NOBODY) -> "TagScores":
        with self.guard:
            odds, known, _ = self.measure(bag, own, keeps_terms=False)
            if self.fitted and self.fitted.parts:
                self._rescore(bag, own, odds, self.fitted.parts.applies(self.fields_known(known)))
            evidence = known.sum(axis=1)
            odds[evidence == 0] = self.by_tag.prior
            if self.tables.repeats and not len(own):
                for event, copies in zip(*self.guard.repeated(bag), strict=True):
                    having = self.by_tag.summed(np.exp(copies))
                    odds[event] = np.log((having + 0.01) / (np.exp(copies).sum() - having + 0.01))
        odds.clip(self.by_tag.least, self.by_tag.most, odds)  # n events show odds of n + 1 at most.
        return TagScores(self, bag, own, odds, evidence)

    def measure(
        self, bag: Bag, own: Ints, *, keeps_terms: bool
    ) -> tuple[Floats, Ints, NDArray[np.float32]]:
        """Within the guard, give the weighted sums, the known features by table, and the terms."""
        self._uses = self._gathering.uses(bag, NONE, own)
        if self._tags is not (tags := self.by_tag.tags):
            self._arrange(tags)
        terms = np.empty((bag.events if keeps_terms else 1, self.width, len(tags)), np.float32)
        terms[:, k.CONSTANT], terms[:, k.PRIOR] = 1, self.by_tag.prior
        sums = np.zeros((bag.events, len(tags)), np.float32)
        known = np.zeros((bag.events, len(self._counted)), np.int64)
        k.score(
            self.by_tag.block, self._gathering.block.tables, self._starts, self._uses, bag.edges,
            self._whole, terms.reshape(len(terms), -1), sums, known,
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
        has, prior, weights = self.fields_known(known), self.by_tag.prior, self._whole
        if self.fitted and self.fitted.parts and self.fitted.parts.applies(has)[0]:
            weights = self._for_pattern(has[0])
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
        incomplete, step = np.flatnonzero(is_incomplete), AT_ONCE // self._whole.size + 1
        for start in range(0, len(incomplete), step):
            events = incomplete[start : start + step]
            some = bag.only(events), own[events] if len(own) else NOBODY
            _, known, terms = self.measure(*some, keeps_terms=True)
            for event, has, its in zip(events, self.fields_known(known), terms, strict=True):
                odds[event] = np.einsum("wt,wt->t", its, self._for_pattern(has))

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
        """Lay the weights out as terms × tags."""
        plain, fitted = Linear(list(range(self.width)), self.plain_weights.tolist()), self.fitted
        self._tags, self._whole = tags, (fitted.whole if fitted else plain).matrix(self.width, tags)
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
        self, function: TagFunction, bag: Bag, own: Ints, odds: Floats, evidence: Ints
    ) -> None:
        self.function, self.bag, self.own = function, bag, own
        self.classes, self.sums = function.by_tag.tags, odds
        self.known = evidence[:, None].astype(float)
        self.best = odds.argmax(axis=1)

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
        signed = np.where(indicators(labels, self.classes), -self.sums, self.sums)
        return np.asarray(np.logaddexp(0, signed).sum(axis=1))


def indicators(labels: list[str], tags: list[str]) -> Mask:
    """Tell, by set and tag, whether the one holds the other."""
    numbers = {tag: number for number, tag in enumerate(tags)}
    found = np.zeros((len(labels), len(tags)), bool)
    for row, label in zip(found, labels, strict=True):
        row[[numbers[tag] for tag in tags_of(label) if tag in numbers]] = True
    return found
