"""Read a model's counts as they would be without floods: many copies of one event in one class.

The store keeps the true counts. A learner lists the *repeats*: events that have far more exact
copies than others do. Their excess copies are taken out of the counts for as long as a batch is
scored, and an event that is itself a repeat is answered from the labels that its copies had, unless
it is a scope's. Copies of a text that vary are not listed, but they show in its words' counts,
where `kernels.floods` discounts them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_nb.counts import Bag, Delta
from stream_nb.kernels import floods
from stream_nb.kernels.floods import ANY_TABLE, DISCOUNT, NO_DISCOUNTS
from stream_nb.kernels.matrix import LAYERS
from stream_nb.kernels.types import Floats, Records
from stream_nb.model.tables import Tables

_NOTHING, _NO_COPIES = Delta.empty(), np.zeros(0)


class FloodGuard:
    """Inside `with guard`, the tables are without their floods. No count may change meanwhile.

    `tolerance` gives some classes more than the usual `fullness`, where a fit has found that what
    looks like a flood is how their events are.
    """

    def __init__(self, tables: Tables, tolerance: Mapping[str, float] | None = None) -> None:
        self._tables, self._tolerance = tables, tolerance or {}
        self._has_pairs = np.array([table.pairs for table in tables.tables])[tables.banded]
        self._may_find = self._has_pairs.any()
        self._revision, self._depth, self._labels = -1, 0, list[str]()
        self._excess, self._discounts = _NOTHING, NO_DISCOUNTS
        self._read_for: object = None  # what the repeats were last unpacked for

    def __enter__(self) -> None:
        tables, self._depth = self._tables, self._depth + 1
        if self._depth > 1:
            return
        if is_stale := self._revision != tables.revision:
            self._excess = self._excess_copies() if tables.repeats else _NOTHING
        if self._excess is not _NOTHING:
            tables.update(-self._excess)
        if is_stale:
            self._discounts, self._revision = self._find_discounts(), tables.revision
        tables.discounts = self._discounts

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._tables.discounts = NO_DISCOUNTS
            if self._excess is not _NOTHING:
                self._tables.update(self._excess)

    @property
    def discounts(self) -> Records:
        with self:
            return self._discounts

    def fullness(self) -> dict[str, float]:
        """Give the classes whose words are discounted, and the tolerance that would end that."""
        labels, discounts = list(self._tables.columns), self.discounts
        whole = discounts[discounts["table"] == ANY_TABLE]
        return {labels[d["column"]]: float(d["fullness"]) for d in whole}

    def repeated(self, bag: Bag) -> tuple[list[int], Floats]:
        """Give the events of a bag that are repeats, and the log of their copies by class."""
        checksums = enumerate(_checksums(bag, self._tables))
        suspects = [event for event, checksum in checksums if checksum in self._checksums]
        if not suspects:
            return [], _NO_COPIES
        contents = zip(suspects, self._tables.pack(bag, suspects), strict=True)
        found = {
            event: self._copies[content] for event, content in contents if content in self._copies
        }
        return list(found), np.log(list(found.values()))

    def stored(self) -> list[tuple[str, bytes]]:
        """Spell the discounts, for tables that hold too few of the counts to find them."""
        labels = list(self._tables.columns)
        return [(labels[discount["column"]], discount.tobytes()) for discount in self.discounts]

    def shares_read(self, label: str, contents: Sequence[bytes]) -> Floats:
        """Give the share that is read of some packed events of a class: 1, unless of a flood."""
        tables, shares = self._tables, np.ones(len(contents))
        ours = self.discounts[self.discounts["column"] == tables.columns[label]]
        bag = tables.unpack(contents, learn=False)
        columns = np.full(len(bag.rows), tables.columns[label] * LAYERS, np.int32)
        with self:
            counts = tables.before(tables.scoped(Delta(bag.rows, columns, bag.times)))
        for d in np.flatnonzero((ours["table"] != ANY_TABLE) & (ours["copies"] > 0)):
            edges = bag.edges[ours[d]["table"] * bag.events :][: bag.events + 1]
            shares = np.minimum(shares, floods.shares_read(counts, edges, ours[d : d + 1]))
        return shares

    def _excess_copies(self) -> Delta:
        """Every count keeps at least 1, so that no cell or class comes or goes."""
        tables = self._tables
        if self._read_for != (current := (tables.repeats, tables.labels, tables.numbering)):
            self._listed, self._read_for = self._read_repeats(), current
        listed = self._listed
        amounts = np.minimum(listed.amounts, tables.before(listed) - 1)
        return Delta(listed.rows, listed.columns, amounts).only(amounts > 0)

    def _read_repeats(self) -> Delta:
        """Note how `repeated` can tell them, and give the counts of their excess copies."""
        tables = self._tables
        repeats = [repeat for repeat in tables.repeats if repeat.label in tables.classes]
        bag = tables.unpack([repeat.content for repeat in repeats])
        labels, copies = [r.label for r in repeats], [r.excess for r in repeats]
        self._checksums, self._copies = set(_checksums(bag, tables)), dict[bytes, Floats]()
        if not tables.is_scoped:
            for content, label, excess, _ in repeats:
                unseen = np.full(len(tables.labels), 1 / len(tables.labels))
                self._copies.setdefault(content, unseen)[tables.labels.index(label)] += excess
        return tables.count(bag, np.arange(len(repeats)), labels, copies)

    def _find_discounts(self) -> Records:
        tables = self._tables
        if (stored := tables.stored_discounts) is not None:
            found = np.frombuffer(b"".join([spelled for _, spelled in stored]), DISCOUNT).copy()
            found["column"] = [tables.columns[label] for label, _ in stored]
            return found
        if not self._may_find:
            return NO_DISCOUNTS
        if self._labels is not tables.labels:
            self._labels = tables.labels
            self._allowed = np.ones(len(tables.columns))
            for label in self._tolerance.keys() & tables.columns.keys():
                self._allowed[tables.columns[label]] = self._tolerance[label]
        return floods.find(
            tables.bands, tables.banded, self._has_pairs, tables.matrix.totals, tables.order,
            tables.spans, self._allowed, tables.is_calm,
        )  # fmt: skip


def _checksums(bag: Bag, tables: Tables) -> list[float]:
    """Give a number that is quick to work out, and the same for all copies of an event."""
    if not tables.layout.stored:
        return list(np.nan_to_num(bag.numbers[0]).tolist())
    edges = bag.edges[: bag.events + 1]
    sums = np.concatenate(([0], bag.rows[: edges[-1]].cumsum()))[edges]
    return list((sums[1:] - sums[:-1]).tolist())
