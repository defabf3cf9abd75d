"""The stored sample, as a fit goes through it: each event scored as if it had not been learned."""

import sys
import time
import zlib
from collections.abc import Collection, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from stream_nb.counts import Bag
from stream_nb.counts.scopes import scope_name
from stream_nb.kernels.types import Floats, Ints
from stream_nb.model.floods import FloodGuard
from stream_nb.model.scores import batches
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec

LEAST_TRIALS = 200
MOST_TRIALS = 10_000
MOST_SCORES = 1_500_000  # examples × classes, past which a fit takes fewer examples …
FEWEST = 2000  # … but not fewer than these
FOLDS = 3
STEP_SECONDS = 0.03


class Example(NamedTuple):
    content: bytes  # as `Tables.pack` gives it
    label: str
    copies: int = 1  # the events that have this content and label
    weight: float = 1.0  # how many such examples it stands for, where the sample is uneven


class Chunk(NamedTuple):
    places: Ints  # in the sample
    bag: Bag
    own: Ints  # each one's class, and the copies to leave out
    labels: list[str]  # as `Scores.classes` names those; sets of tags as their own scopes do


class Examples:
    """A sample in an order of its own, so that a fit does not depend on how the events came.

    A text that repeats was usually sent twice, so all its copies are left out, and it counts once.
    A row of categories, or one of a few texts, repeats by chance, as the next event may well do. So
    one copy of it is left out, and it counts for all. An example that is all there is of its class
    is no test, since nothing would be left to know it by. A flood counts for little.
    """

    def __init__(self, spec: Spec, tables: Tables, examples: Sequence[Example]) -> None:
        self._tables, classes = tables, tables.classes
        by_chance = tables.layout.is_tabular or len(examples) < LEAST_TRIALS
        contents, labels = [e.content for e in examples], [e.label for e in examples]
        copies: Ints = np.array([e.copies for e in examples], np.int64)
        read: Floats = copies.astype(float)
        if spec.formula.resists_floods:
            copies, read = _without_floods(tables, contents, labels, copies)
        numbers = {label: number for number, label in enumerate(sorted(set(labels)))}
        kinds = np.array([numbers[label] for label in labels], np.int64)
        sizes = np.array([classes.get(label, 0) for label in numbers], np.int64)[kinds]
        digests = np.fromiter(map(zlib.crc32, contents), np.int64, len(contents))
        draws = digests // FOLDS % 2**16 / 2**16
        order = np.lexsort((copies, kinds, digests))
        # The only event of a set of tags is a test all the same, since other sets have its tags.
        # Under `scope` it tests how often an event is of a class that its scope has yet to learn.
        others = 0 if spec.multilabel or spec.scope else 1 if by_chance else copies
        order = order[((sizes > others) & (draws < read))[order]]
        self._scopes: Ints = np.zeros(len(labels), np.int64)
        width = len(spec.by_name(classes))
        if spec.scope:
            self._scopes = tables.scope_numbers([scope_name(label) for label in labels])
            width = int(tables.widths[self._scopes[order]].sum() / max(len(order), 1))
        order = order[: max(MOST_SCORES // max(width, 1), FEWEST)]

        # Copies that came by chance are dealt among the folds, so that none has all of a row.
        folds = np.arange(FOLDS if by_chance else 1)
        dealt = (copies[order, None] + folds[::-1]) // len(folds)
        rows, turns = np.nonzero(dealt)
        at, self.copies = order[rows], dealt[rows, turns]
        self.contents = [contents[place] for place in at.tolist()]
        self.labels = [labels[place] for place in at.tolist()]
        self.folds, self.draws = (digests[at] + turns) % FOLDS, draws[at]
        self.copies_read = np.maximum(read[at], 1) * self.copies / copies[at]
        self._left_out = np.ones_like(self.copies) if by_chance else self.copies
        self._scopes = self._scopes[at]
        self.widest = int(tables.widths[self._scopes].max(initial=2))  # a scope's classes
        self._order = np.lexsort((self._left_out, kinds[at], tables.widths[self._scopes]))
        worth = self.copies_read if by_chance else np.ones(len(at))
        self.trials = min(round(worth.sum()), MOST_TRIALS)
        weights = worth * np.array([example.weight for example in examples])[at]
        self.weights: Floats = weights * self.trials / max(weights.sum(), 1e-9)

    def __len__(self) -> int:
        return len(self.labels)

    def chunks(
        self,
        fold: int | None = None,
        most: int = sys.maxsize,
        among: Collection[str] | None = None,
        largest: int = 1024,
    ) -> Iterator[Chunk]:
        """Yield a fold, or the first so many, as many at a time as take the caller a moment.

        They come class by class, since neighbours that leave out the same share their terms. The
        tables may change between chunks. Examples whose class has gone, or is not `among` any
        that are given, are passed over. Under `scope` no class is named, and `among` passes over
        the examples that are all there is of their class.
        """
        rest = self._order[self._order < most]
        rest, size = rest if fold is None else rest[self.folds[rest] == fold], 16
        while len(rest):
            started = time.thread_time()
            wanted = self._wanted(rest[:size], among)
            taken = self._alike(wanted) if self._tables.is_scoped else np.arange(len(wanted))
            rest = np.concatenate([np.delete(wanted, taken), rest[size:]])
            if len(taken):
                yield self._chunk(wanted[taken])
            pace = STEP_SECONDS / max(time.thread_time() - started, 1e-4)
            size = int(np.clip(size * min(pace, 4), 8, np.clip(largest, 8, 1024)))

    def _wanted(self, places: Ints, among: Collection[str] | None) -> Ints:
        tables, labels = self._tables, [self.labels[place] for place in places.tolist()]
        events = np.array(list(map(tables.classes.get, labels, repeat(0))))
        is_wanted = (events > 0) & (len(tables.labels) > 1)
        if tables.is_scoped:
            keeps_its_class = events > self._left_out[places]
            is_wanted &= tables.widths[self._scopes[places]] >= np.where(keeps_its_class, 2, 3)
            is_wanted &= keeps_its_class | (among is None)
        elif among:
            is_wanted &= list(map(set(among).__contains__, labels))
        return places.compress(is_wanted)

    def _alike(self, places: Ints) -> Ints:
        """Choose, among some examples, a batch whose scopes have as many classes."""
        for classes, group in self._tables.by_classes(self._scopes[places]):
            return np.array(next(batches(group.tolist(), self._tables, len(group), classes)))
        return places

    def _chunk(self, places: Ints) -> Chunk:
        tables, taken = self._tables, places.tolist()
        bag = tables.unpack([self.contents[place] for place in taken], learn=False)
        if tables.is_scoped:
            bag = tables.within(bag, self._scopes[places])
        ranks = tables.ranks[[tables.columns[self.labels[place]] for place in taken]]
        own = np.column_stack([ranks, self._left_out[places]])
        if tables.spec.multilabel and tables.is_scoped:
            names = tables.own_names[tables.spans[bag.scopes, 0] + ranks]
            return Chunk(places, bag, own, names.tolist())
        classes = tables.classes_of(bag)
        return Chunk(places, bag, own, [classes[rank] for rank in ranks.tolist()])


def ranks_of(some: Collection[str], classes: Sequence[str]) -> Ints:
    """Give the places among the classes of those of some that are still there: all, for none."""
    wanted = set(some or classes)
    return np.flatnonzero([label in wanted for label in classes])


def _without_floods(
    tables: Tables, contents: list[bytes], labels: list[str], copies: Ints
) -> tuple[Ints, Floats]:
    """Give the examples' copies that are in the tables as they are read, and those that count.

    Of a flood's copies, the root of the share that is read counts, so more of them still say more.
    """
    if excess := {repeat[:2]: repeat.excess for repeat in tables.repeats}:
        gone = [excess.get(example, 0) for example in zip(contents, labels, strict=True)]
        copies = np.maximum(copies - gone, 1)
    guard, read = FloodGuard(tables), copies.astype(float)
    places: dict[str, list[int]] = {label: [] for label in guard.fullness()}
    for place, label in enumerate(labels if places else ()):
        places.get(label, []).append(place)
    for label, some in places.items():
        read[some] *= np.sqrt(guard.shares_read(label, [contents[place] for place in some]))
    return copies, read
