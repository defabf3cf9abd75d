"""The two ways to go through records: a file can be read again, and a pipe cannot."""

import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice

from stream_nb.errors import Gap
from stream_nb.transport.files.marks import Marks
from stream_nb.transport.protocol import Batch, Record, StoredPositions

Records = Generator[Record, None, None]


class FileCursor:
    """Goes on from the furthest stored mark that matches the file's content."""

    def __init__(self, read: Callable[[], Records], stored: StoredPositions) -> None:
        self._read = read
        self._stored = stored
        self._marks = Marks()
        self._records: Records | None = None
        self.finished = False

    @property
    def skipped(self) -> int:
        return self._marks.skipped

    @property
    def diverged(self) -> bool:
        return self._marks.diverged

    def take(self, max_records: int, max_bytes: int) -> Batch:
        if self._records is None:
            self._records = self._resume()
        records, self.finished = _take(self._records, max_records, max_bytes)
        return self._marks.advance(records)

    def rewind(self) -> None:
        self.close()
        self._records, self.finished = None, False

    def close(self) -> None:
        if self._records is not None:
            self._records.close()

    def _resume(self) -> Records:
        stored = self._stored()
        with closing(self._read()) as records:
            learned = self._marks.resume((record.value or b"" for record in records), stored)
        records = self._read()
        next(islice(records, learned, learned), None)
        return records


class PipeCursor:
    """Counts events under a name of its own, which one last, empty batch deletes."""

    skipped = 0
    diverged = False

    def __init__(self, records: Records, stored: StoredPositions) -> None:
        self._pipe = records
        self._stored = stored
        self._name = f"pipe:{uuid.uuid4().hex}"
        self._count: int | None = None
        self._last: Batch | None = None
        self._again: list[Record] = []
        self.finished = False

    def take(self, max_records: int, max_bytes: int) -> Batch:
        # A batch that is due again comes whole, so a late copy of its write moves to the same end.
        records = self._again or _take(self._pipe, max_records, max_bytes)[0]
        before, self._again, self.finished = self._count, [], not records
        self._count = (before or 0) + len(records) if records else None
        if self._count == before:
            return Batch([], {}, {})
        self._last = Batch(records, {self._name: before}, {self._name: self._count})
        return self._last

    def rewind(self) -> None:
        found = self._stored().get(self._name)
        if self._last is None or found == self._count:
            return
        if found != self._last.start[self._name]:
            raise Gap("the store lost events that came from a pipe, which cannot be read again")
        self._count, self._again, self.finished = found, self._last.records, False

    def close(self) -> None:
        self._pipe.close()


def _take(records: Iterator[Record], max_records: int, max_bytes: int) -> tuple[list[Record], bool]:
    """Take a batch's worth of records, and tell whether they ran out."""
    taken, size = [], 0
    for record in records:
        taken.append(record)
        size += len(record.value or b"")
        if len(taken) >= max_records or size >= max_bytes:
            return taken, False
    return taken, True
