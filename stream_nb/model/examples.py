"""The stored sample, as a fit goes through it: each event scored as if it had not been learned."""

import time
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.counts import Bag
from stream_nb.kernels.types import Floats, Ints
from stream_nb.model.tables import Tables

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
    labels: list[str]


class Examples:
    """A sample in an order of its own, so that a fit does not depend on how the events came.

    A text that repeats was usually sent twice, so all its copies are left out, and it counts once.
    A row of categories, or one of a few texts, repeats by chance, as the next event may well do. So
    one copy of it is left out, and it counts for all. An example that is all there is of its class
    is no test, since nothing would be left to know it by.
    """

    def __init__(self, tables: Tables, examples: Sequence[Example]) -> None:
        self._tables, classes = tables, tables.classes
        by_chance = tables.layout.is_tabular or len(examples) < LEAST_TRIALS
        tests = (e for e in examples if classes.get(e.label, 0) > (1 if by_chance else e.copies))
        hashed = sorted((zlib.crc32(example.content), example) for example in tests)
        hashed = hashed[: max(MOST_SCORES // max(len(tables.labels), 1), FEWEST)]
        dealt = [
            part for digest, e in hashed for part in _dealt(e, digest, FOLDS if by_chance else 1)
        ]
        self.all = [example for _, example in dealt]
        self.folds = np.array([fold for fold, _ in dealt])
        copies = np.array([example.copies for example in self.all], np.int64)
        self._left_out = np.ones_like(copies) if by_chance else copies
        worth = copies // self._left_out
        self.trials = min(int(worth.sum()), MOST_TRIALS)
        weights = worth * np.array([example.weight for example in self.all])
        self.weights: Floats = weights * self.trials / max(weights.sum(), 1e-9)

    def chunks(self, fold: int | None = None) -> Iterator[Chunk]:
        """Yield a few at a time, as many as the caller gets through in a moment.

        The tables may change between chunks. Examples whose class has gone are passed over.
        """
        places = np.arange(len(self.all)) if fold is None else np.flatnonzero(self.folds == fold)
        size = 8
        while len(places):
            started = time.thread_time()
            ranks = {label: rank for rank, label in enumerate(self._tables.labels)}
            taken = [place for place in places[:size].tolist() if self.all[place].label in ranks]
            places = places[size:]
            if taken and len(ranks) > 1:
                labels = [self.all[place].label for place in taken]
                bag = self._tables.unpack([self.all[place].content for place in taken], learn=False)
                own = np.column_stack([[ranks[label] for label in labels], self._left_out[taken]])
                yield Chunk(np.array(taken), bag, own, labels)
            was_quick = time.thread_time() - started < STEP_SECONDS
            size = min(2 * size, 512) if was_quick else max(size // 2, 8)


def _dealt(example: Example, digest: int, folds: int) -> list[tuple[int, Example]]:
    """Share an example's copies among so many folds, so that no fold has all of a common row."""
    if folds == 1 or example.copies == 1:
        return [(digest % FOLDS, example)]
    shares = [(example.copies + i) // folds for i in range(folds)]
    return [((digest + i) % FOLDS, example._replace(copies=n)) for i, n in enumerate(shares) if n]
