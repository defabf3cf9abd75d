"""What `train` adds to a learner: a file may overlap what the model has learned already."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from stream_nb.batching import batches
from stream_nb.errors import BadEvent, StreamNBError
from stream_nb.kernels.types import Ints
from stream_nb.learning import file_rows
from stream_nb.learning.contents import ContentPool
from stream_nb.learning.file_rows import FILE_ROWS, Overlap
from stream_nb.learning.labels import LabelBatch
from stream_nb.learning.plan import Plan
from stream_nb.learning.trainer import Trainer
from stream_nb.transport.files.source import FileSource
from stream_nb.transport.protocol import Record
from stream_nb.workers.headers import with_origin
from stream_nb.workers.intake import events_of_rows

KEYS_AT_ONCE = 100_000


class FileRun:
    """One reading of a file by a `Learner`.

    `overrule` lets rows undo corrections. `only_new` and `again` say what overlap means.
    """

    def __init__(
        self,
        trainer: Trainer,
        source: FileSource,
        name: str,
        *,
        overrule: bool,
        only_new: bool,
        again: bool,
    ) -> None:
        self._trainer, self._file, self.name = trainer, source, name
        self._overrule, self.only_new = overrule, only_new
        self._events_before = trainer.replica.tables.events
        has_rows = FILE_ROWS.span(trainer.replica.meta) and self._events_before
        self._checks_overlap = bool(has_rows) and not (only_new or again)
        self.overlap = Overlap()  # of the rows that have been committed
        self._previewed = 0  # rows with no id that were checked before any was committed

    def preview(self) -> None:
        """Refuse a file that overlaps earlier ones, before anything is written."""
        if self._checks_overlap:
            overlap = self._measure(self._labels(self._file.preview()))
            self._refuse_if_large(overlap, "Nothing was written.")
            self._previewed = overlap.rows

    def overruling(self) -> Iterator[LabelBatch]:
        """Yield the rows with ids that must be learned again, though polls would pass them."""
        if self._overrule and self._trainer.replica.spec.corrections:
            for labels in self._labels(self._file.passed()):
                yield labels.select(np.flatnonzero(list(map(bool, labels.events.ids))))

    def as_rows(self, labels: LabelBatch) -> LabelBatch:
        """Give labels their cells, and their rank as rows of this run."""
        rows = zip(labels.details, map(attrgetter("event"), labels.records), strict=True)
        labels = replace(labels, details=[replace(each, cells=cells) for each, cells in rows])
        is_backfill = self._file.is_named and not self._overrule
        return labels.with_origins(run=self._file.run, backfill=is_backfill)

    def check(self, plan: Plan, learned: int) -> None:
        """Go on checking a pipe for overlap, past what could be read ahead."""
        overlap = self.overlap.including(plan.state.file_rows)
        if self._checks_overlap and overlap.rows > self._previewed:
            self._refuse_if_large(overlap, f"Only the first {learned:,} were learned.")

    def note_commit(self, plan: Plan) -> None:
        self.overlap = self.overlap.including(plan.state.file_rows)

    def _labels(self, records: Iterable[Record]) -> Iterator[LabelBatch]:
        """Read batches, leaving it to the learning pass to report bad rows."""
        most = self._trainer.batch_size
        for batch in batches(records, lambda record: len(record.value or b""), most):
            labels = []
            for record, data in zip(batch, events_of_rows(batch), strict=True):
                with suppress(BadEvent):
                    if isinstance(data, dict):
                        labels.append(with_origin(self._trainer.labels.read(data), record))
            yield self.as_rows(LabelBatch.of(labels))

    def _measure(self, all_labels: Iterable[LabelBatch]) -> Overlap:
        replica = self._trainer.replica
        parts: list[Ints] = [np.zeros((0, 3), np.uint64)]
        for labels in all_labels:
            unfollowed = [not (id and replica.spec.corrections) for id in labels.events.ids]
            if rows := labels.select(np.flatnonzero(unfollowed)):
                fingerprints = ContentPool.of(replica.tables, rows).fingerprints
                parts.append(file_rows.keys_of(rows, fingerprints, replica.spec)[1])
                replica.tables.compact()
        self._trainer.refresh()
        learned = self._trainer.state.file_rows
        keys, copies = np.unique(learned.stored_keys(np.concatenate(parts)), return_counts=True)
        shared, repeats = 0, int(copies.sum()) - len(keys)
        for start in range(0, len(keys), KEYS_AT_ONCE):
            some = slice(start, start + KEYS_AT_ONCE)
            entries = learned.entries(keys[some], self._file.run)[1]
            unmatched = entries["earlier"].astype(np.int64) - entries["read"]
            shared += int(unmatched.clip(0, copies[some]).sum())
        return Overlap(int(copies.sum()), shared, repeats)

    def _refuse_if_large(self, overlap: Overlap, outcome: str) -> None:
        if overlap.is_more_than_chance(self._events_before):
            raise StreamNBError(
                f"{overlap.shared:,} of {overlap.rows:,} rows with no id were learned before, "
                f"from this file or another, and would count twice. {outcome} Pass --only-new to "
                "skip those rows, or --again to count them again."
            )
