"""Everything that a model knows, in memory, and the way from events to its counts."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from stream_nb.counts import Bag, Delta
from stream_nb.counts.bag import NONE
from stream_nb.counts.counts import run_starts
from stream_nb.counts.named import NamedCounts
from stream_nb.counts.scopes import hashed
from stream_nb.counts.vocabulary import Vocabulary
from stream_nb.fields.field import Stream
from stream_nb.kernels import bags
from stream_nb.kernels.matrix import COUNTS
from stream_nb.kernels.streams import MISSING, VALUE_END, padded
from stream_nb.kernels.types import Floats, Ints
from stream_nb.model.events import Event, columns_of
from stream_nb.model.layout import Layout, Tails
from stream_nb.spec import Spec

_VALUE = re.compile(b"[^%c%c]*." % (MISSING, VALUE_END), re.DOTALL)
_SCRATCH_ROWS = 100_000
_COMMONEST = 1 << 20  # For pruning, totals past this are all the same.


class Repeat(NamedTuple):
    """An event that is repeated far more than others; see `model.floods`."""

    content: bytes  # packed
    label: str
    excess: int  # the copies that are not read
    fingerprint: int


class Tables(NamedCounts):
    """A packed event is the stream of its stored tables, and then its tail.

    `spec` is right only about counting: the other settings may have changed since in the store.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec, self.layout = spec, Layout(spec)
        self.stored_discounts: list[tuple[str, bytes]] | None = None  # if these are an excerpt
        self.repeats: Sequence[Repeat] = ()
        self._last: tuple[list[Any], tuple[list[Stream], Floats]] | None = None
        self._spare: Vocabulary | None = None
        self._digests = [""]
        self._variant, self.tails = spec.formula, Tails(self.layout)
        kind = {"signed": not spec.formula.reversible, "is_scoped": bool(spec.scope)}
        super().__init__(self.layout.tables, self.layout.presence, **kind)

    def encode(self, events: Sequence[Event], learn: bool = False) -> Bag:
        """Find the events' features. Only a bag to `learn` can be counted, packed or hashed."""
        return self.encode_columns(columns_of(events) or [[]] * len(self.spec.fields), learn)

    def encode_columns(self, columns: Sequence[Sequence[Any]], learn: bool = False) -> Bag:
        """Do the same from each field's values, as its `read` gave them."""
        layout, events = self.layout, len(columns[0])
        streams, numbers = self._read_one(columns) if events == 1 else layout.read(columns)
        tables = layout.streamed if learn else layout.scored
        if tables > layout.stored:
            streams = [*streams, *layout.derive(streams, numbers, learn=learn)]
        stream = padded(*streams)
        found = self.vocabulary.bag(stream, tables, events, learn)
        bag = whole = Bag(events, *found, NONE, numbers)
        if layout.vectors:
            bag.vectors = layout.read_vectors(columns)
        if self._variant.weighs:
            if not learn:
                found = self._scratch().bag(stream, tables, events, True)
                whole = Bag(events, *found, NONE, numbers)
            bag.weights = self._variant.weigh(bag, whole, self)
        return bag

    def within(self, bag: Bag, scopes: Ints) -> Bag:
        """Give a bag to score, of what each event's scope knows, for a group of `by_classes`."""
        by_value = np.tile(scopes, len(bag.present) // bag.events)
        by_use = by_value.repeat(bag.edges[1:] - bag.edges[:-1])
        rows = self.vocabulary.scoped(bag.rows, by_use, False)
        [known] = rows.nonzero()
        found = known.searchsorted(bag.edges), rows[known], bag.times[known], bag.present
        return Bag(bag.events, *found, NONE, bag.numbers, scopes=scopes)

    def classes_of(self, bag: Bag) -> list[str]:
        """Name the classes among which a bag's first event is to be placed."""
        if bag.scopes is None:
            return self.labels
        first, size = self.spans[bag.scopes[0]]
        names: list[str] = self.own_names[first : first + size].tolist()
        return names

    def by_classes(self, scopes: Ints) -> Iterator[tuple[int, Ints]]:
        """Group events by how many classes their scopes have, since those are scored together.

        Give each such number from two up, and the places of its events.
        """
        classes = self.widths[scopes]
        order = np.lexsort((scopes, classes))
        order = order[classes[order] > 1]
        for first, end in pairwise([*run_starts(classes[order]).tolist(), len(order)]):
            yield int(classes[order[first]]), order[first:end]

    @property
    def scope_digests(self) -> list[str]:
        """What a fit knows each scope by, since it may name none. They are listed by number."""
        if len(known := self._digests) <= len(self.scopes):
            new = hashed(list(islice(self.scopes, len(known) - 1, None)))
            self._digests = known + [f"{number:016x}" for number in new.tolist()]
        return self._digests

    def scope_numbers(self, scopes: Sequence[str]) -> Ints:
        """A scope that the model has not met gets 0, which has no classes."""
        return np.fromiter(map(self.scopes.get, scopes, repeat(0)), np.int64, len(scopes))

    def count(self, bag: Bag, places: Any, labels: Sequence[str], signs: Any) -> Delta:
        """Give the delta that adds the event at each place to a class, or with −1 takes it out."""
        if not len(labels):
            return Delta.empty()
        index = self.vocabulary.index
        moves = np.asarray(places, np.int64), self.columns_of(labels), np.asarray(signs, np.int64)
        found = bags.count(
            index.tables,
            index.seen,
            bag.edges,
            bag.rows,
            bag.times,
            bag.weights,
            bag.present,
            bag.events,
            *moves,
        )
        delta = self.scoped(Delta(*found))
        for place, vectors in zip(self.layout.vectors, bag.vectors, strict=True):
            delta = delta.beside(vectors.count(self, place.table, *moves))
        return delta

    def fingerprints(self, bag: Bag) -> Ints:
        """Hash what is counted of each event. The hashes are stored, so they must never change."""
        features = self.vocabulary.index.features
        found = bags.fingerprints(features, bag.edges, bag.rows, bag.times, bag.present, bag.events)
        for number, vectors in enumerate(bag.vectors):
            found += vectors.digests * np.uint64(2 * number + 1)
        return found

    def pack(self, bag: Bag, places: Any) -> list[bytes]:
        """Spell what is counted of some events, with nothing of the order of their words."""
        places, stored = np.asarray(places, np.int64), self.layout.stored
        found = bag.edges, bag.rows, bag.times, bag.present
        stream, ends = bags.pack(self.vocabulary.index, *found, bag.events, stored, places)
        whole = stream.tobytes()
        streams = [whole[begin:end] for begin, end in pairwise([0, *ends.tolist()])]
        if not self.tails.size:
            return streams
        return list(map(bytes.__add__, streams, self.tails.pack(bag, places)))

    def unpack(self, packed: Sequence[bytes], learn: bool = True) -> Bag:
        """Read events that `pack` gave, from these tables or any that count alike."""
        layout, events, (numbers, vectors) = self.layout, len(packed), self.tails.unpack(packed)
        streams = self._streams(packed)
        stream = padded(*streams, *layout.derive(streams, numbers, learn=learn))
        tables = layout.streamed if learn else layout.scored
        edges, times, present = bags.values_of(stream, tables * events)
        sizes = np.diff(edges[np.arange(tables + 1) * events])
        owners = np.repeat(np.arange(tables, dtype=np.int32), sizes)
        rows = self.vocabulary.rows(stream, tables * events, owners, learn)
        bag = Bag(events, edges, rows, times, present, NONE, numbers, vectors)
        bag.weights = self._variant.weigh(bag, bag, self)
        return bag

    def merge(self, old: bytes, new: bytes, fields: Collection[str]) -> bytes:
        """Give a packed event with these fields as they are in `old`, and the rest as in `new`."""
        values = zip(self.tables, self._values(old), self._values(new), strict=False)
        tail = self.tails.merge(old, new, fields)
        return b"".join([a if t.field in fields else b for t, a, b in values]) + tail

    def coverage(self) -> dict[str, int]:
        """Count the events that had each field."""
        events = self.matrix.totals["sum"][self.layout.streamed : -1, COUNTS].sum(axis=1)
        return dict(zip(self.spec.fields, events.tolist(), strict=True))

    def names(self, events: Sequence[Event]) -> dict[str, list[str]]:
        """List the events' features, under the prefix of the hashes that may hold them."""
        rows = np.unique(self.encode(events, learn=True).rows)
        tables = self.vocabulary.tables_of(rows)
        return {
            table.prefix(layer): self.vocabulary.names(rows[tables == number])
            for number, table in enumerate(self.tables[: self.layout.scored])
            for layer in range(len(table.kinds))
        }

    def rarest(self, target: int, most: int) -> Iterator[Delta]:
        """Yield the deltas, of about `most` counts each, that prune the model to `target` counts.

        Of features that are as rare, pairs go before words, and old ones before new. Each delta
        takes what its features hold when it is yielded, and after a `compact` there are no more.
        Under `scope`, the largest scopes lose their own rarest features, down to a common level.
        """
        features = self.vocabulary.index.features[: len(self.vocabulary)]
        totals = np.minimum(self.row_counts(), _COMMONEST).astype(np.int32)
        ranks = 2 * totals + (features["second"] >= 0)
        sizes = self.matrix.rows["length"][: len(ranks)] * self.prunable[features["table"]]
        if self.is_scoped:
            scopes = self.vocabulary.scopes_of(slice(len(ranks)))
            return (-cells for cells in self.pieces(_levelling(scopes, ranks, sizes, target), most))
        freed, excess = np.cumsum(np.bincount(ranks, sizes)), self.size - target
        last = np.searchsorted(freed, excess)
        tied = np.flatnonzero((ranks == last) & (sizes > 0))
        before_each = (freed[last - 1] if last else 0) + np.cumsum(sizes[tied]) - sizes[tied]
        rarer = np.flatnonzero((ranks < last) & (sizes > 0))
        rows = np.concatenate([rarer, tied[before_each < excess]])
        return (-cells for cells in self.pieces(rows, most))

    def _read_one(self, columns: Sequence[Sequence[Any]]) -> tuple[list[Stream], Floats]:
        """An event is often learned just after it was predicted, so the last one is kept."""
        values = [column[0] for column in columns]
        if not self._last or self.layout.vectors or self._last[0] != values:
            self._last = values, self.layout.read(columns)
        return self._last[1]

    def _streams(self, packed: Sequence[bytes]) -> list[Any]:
        """Give each stored table's stream, from events that each hold a value of every table."""
        tail, tables = self.tails.size, self.layout.stored
        joined = b"".join([event[:-tail] for event in packed] if tail else packed)
        if tables == 1 or not joined:
            return [joined] * tables
        letters = np.frombuffer(joined, np.uint8)
        ends = np.flatnonzero((letters == MISSING) | (letters == VALUE_END)) + 1
        owners = np.tile(np.arange(tables, dtype=np.uint16), len(packed)).repeat(
            np.diff(ends, prepend=0)
        )
        by_table = letters[owners.argsort(kind="stable")]
        return np.split(by_table, np.cumsum(np.bincount(owners))[:-1])

    def _values(self, packed: bytes) -> list[bytes]:
        return _VALUE.findall(packed, 0, len(packed) - self.tails.size)

    def _scratch(self) -> Vocabulary:
        """Give a vocabulary that can number unknown words, without the model keeping them."""
        if self._spare is None or len(self._spare) > _SCRATCH_ROWS:
            self._spare = Vocabulary(self.tables, self.layout.presence)
        return self._spare


def _levelling(scopes: Ints, ranks: Ints, sizes: Ints, target: int) -> Ints:
    """Choose the rows to delete. With room for 70, scopes of 10, 40 and 90 keep 10, 30 and 30."""
    held = np.bincount(scopes, sizes).astype(np.int64)
    ordered = np.sort(held)
    # Let the n smallest scopes keep all, and the others share the rest. The best n gives the level.
    level = np.max((target - np.cumsum(ordered) + ordered) // np.arange(len(held), 0, -1))
    rows = np.flatnonzero((sizes > 0) & (held > level)[scopes])
    rows = rows[np.lexsort((ranks[rows], scopes[rows]))]
    still_held = np.cumsum(held * (held > level))[scopes[rows]] - np.cumsum(sizes[rows])
    return rows.compress(still_held + sizes[rows] > level)
