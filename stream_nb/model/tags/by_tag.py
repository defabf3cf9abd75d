"""Follow a block of counts by set of tags, with the same features by tag.

Under `scope`, each *run* of events of one scope has its own tags, and the shorter lists are padded.
The weights cannot go by a tag's name there. They go by its *band*, which says how many events the
tag and its scope have. Any other model has one run, and its weights go by name.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_nb.counts.vocabulary import resized
from stream_nb.fields.tag_sets import tags_of
from stream_nb.kernels import tags as k
from stream_nb.kernels.blocks import FEATURES, Block
from stream_nb.kernels.types import Floats, Ints, Mask
from stream_nb.model.tables import Tables

TAG_SIZES, SCOPE_SIZES = (1, 2, 4, 8, 24, 100), (1, 12, 50, 400)  # in events: where bands begin
BANDS = [f"{tag} of {scope}" for tag in TAG_SIZES for scope in SCOPE_SIZES]
SUREST = 12.0  # log-odds
ABSENT = -100.0  # the log-odds of a tag that is not `known`


class Tags(NamedTuple):
    """The tags among which a bag's events are scored. The arrays are runs × tags."""

    lists: Sequence[list[str]]  # by run
    firsts: Ints  # by run: its first event
    kinds: Ints  # the place of its weights among `ByTag.kinds`
    known: Mask  # It is no padding, and its scope has an event with it that is not left out.
    prior: Floats  # log-odds
    least: Floats
    most: Floats  # n events show odds of n + 1 at most.

    def runs(self, events: Ints) -> Ints:
        return self.firsts.searchsorted(events, "right") - 1

    def by_event(self, by_run: Any, events: int) -> Any:
        """Give a row for each of so many events, or one that broadcasts."""
        return by_run if len(by_run) == 1 else by_run[self.runs(np.arange(events))]

    def named(self, events: Ints, tags: Ints) -> list[str]:
        if len(self.lists) == 1:
            return list(map(self.lists[0].__getitem__, tags.tolist()))
        lists = map(self.lists.__getitem__, self.runs(events).tolist())
        return list(map(list.__getitem__, lists, tags.tolist()))

    def truth(self, labels: list[str]) -> Mask:
        """Tell, by event and tag, whether the event's set holds it."""
        found = np.zeros((len(labels), self.known.shape[1]), bool)
        spans = pairwise([*self.firsts.tolist(), len(labels)])
        for (first, last), tags in zip(spans, self.lists, strict=True):
            found[first:last, : len(tags)] = indicators(labels[first:last], tags)
        return found


class ByTag:
    """`fill` is the formula of a `Gathering` of so many `counted` tables."""

    tags: Tags
    kinds: list[str]  # what weights go by: the tags' names, or `BANDS`

    def __init__(self, tables: Tables, counted: int, rivals: Iterable[str]) -> None:
        self._tables, self._counted, self._rivals = tables, counted, set(rivals)
        self._labels, self.kinds = list[str](), BANDS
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
            needed = int(self._features[first - 1]["end"]) + self._rows.shape[1]
            if needed > len(self._cells):
                self._cells = resized(self._cells, needed - self._rows.shape[1], 2 * needed)
            else:
                self._rows = np.concatenate([self._rows, np.empty_like(self._rows)])

    def summed(self, by_set: Floats) -> Floats:
        """Turn the runs' sets, end to end, into runs × tags."""
        found = np.bincount(self._cells_of, by_set[self._owners], self._places.size)
        return found.astype(float).reshape(self._places.shape)

    def _begin(self, block: Block) -> None:
        tables, runs = self._tables, block.tables[: len(block.tables) // self._counted]
        sets = block.classes.shape[1]
        if tables.is_scoped:
            names = tables.own_names[tables.spans[runs["scope"], :1] + np.arange(sets)]
            self._lay_out([_kept_members(tuple(row)) for row in names.tolist()])
            self._rival_numbers = self._places[0]
        elif self._labels is not tables.labels:
            self._labels = tables.labels
            self._lay_out([_members([*tables.labels, *["[]"] * (sets - len(tables.labels))])])
            self.kinds = self.kinds if self.kinds == self._lists[0] else self._lists[0]
            self._rival_numbers = np.flatnonzero([tag in self._rivals for tag in self.kinds])

        by_table = block.classes["D"].reshape(self._counted, len(runs), sets)
        pi = np.vstack([(self.summed(D.ravel()) + 0.5) / (D.sum(1)[:, None] + 1) for D in by_table])
        self._priors = pi, np.hstack([np.log1p(-pi), -pi]).astype(np.float32)
        by_set = by_table.max(axis=0)
        having, events = self.summed(by_set.ravel()), by_set.sum(axis=1, keepdims=True)
        kinds, known, lacking = self._places, np.ones(having.shape, bool), events - having
        if tables.is_scoped:
            of_tag = np.searchsorted(TAG_SIZES[1:], having, "right")
            kinds = of_tag * len(SCOPE_SIZES) + np.searchsorted(SCOPE_SIZES[1:], events, "right")
            known = having > 0
        limits = np.where(known, [-np.log(lacking + 1) - SUREST, np.log(having + 1)], ABSENT)
        prior = np.log((having + 0.5) / (lacking + 0.5))
        self.tags = Tags(self._lists, runs["first"].copy(), kinds, known, prior, *limits)

    def _lay_out(self, runs: Sequence[tuple[list[str], list[int], list[int]]]) -> None:
        """Join what `_members` gives for each run."""
        self._lists, sizes, members = zip(*runs, strict=True)
        width, by_set = max(map(len, self._lists)), np.array(sizes)
        self._members = np.fromiter(chain.from_iterable(members), np.int64)
        self._edges = np.append(0, by_set.cumsum())
        self._owners = np.arange(by_set.size).repeat(by_set.ravel())
        self._cells_of = self._members + self._owners // by_set.shape[1] * width
        self._places = np.tile(np.arange(width), (len(runs), 1))
        if self._rows.shape[1] != 2 * width:
            self._rows = np.zeros((256, 2 * width), np.float32)


def _members(labels: Sequence[str]) -> tuple[list[str], list[int], list[int]]:
    """Give the tags of some sets, the size of each set, and their tags' numbers end to end."""
    sets = list(map(tags_of, labels))
    numbers = {tag: number for number, tag in enumerate(sorted(set[str]().union(*sets)))}
    return list(numbers), list(map(len, sets)), [numbers[tag] for each in sets for tag in each]


_kept_members = lru_cache(16_384)(_members)


def indicators(labels: list[str], tags: list[str]) -> Mask:
    """Tell, by set and tag, whether the one holds the other."""
    numbers = {tag: number for number, tag in enumerate(tags)}
    found = np.zeros((len(labels), len(tags)), bool)
    for row, label in zip(found, labels, strict=True):
        row[[numbers[tag] for tag in tags_of(label) if tag in numbers]] = True
    return found
