"""A file as a `Source`."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from stream_nb.serde.codecs import Format, encoder
from stream_nb.transport.files.content import STANDARD_INPUT
from stream_nb.transport.files.cursors import FileCursor, PipeCursor, Records
from stream_nb.transport.files.row import Row
from stream_nb.transport.protocol import Batch, Record, Source, StoredPositions


class RowRecord(Record, gc=False):
    """A row of a file. Its value is its event as JSON, by which a place in the file is named."""

    event: dict[str, Any] | None = None


def is_named_file(path: Path) -> bool:
    return path != STANDARD_INPUT and path.is_file()


class FileSource(Source):
    """The events of a file that the store has not yet learned. `rows` reads it from the start.

    Each batch must be written, or `rewind` called, before the next poll. `on_bad_row` gets each
    bad row's line and problem once, however often the file is read. With `again`, a file that was
    learned to its end is read once more.
    """

    def __init__(
        self,
        path: Path,
        rows: Callable[[], Iterator[Row]],
        *,
        stored: StoredPositions,
        on_bad_row: Callable[[int, str], None],
        again: bool = False,
    ) -> None:
        self.is_named = is_named_file(path)
        self._path = path
        self._rows = rows
        self._on_bad_row = on_bad_row
        self._last_bad_line = 0
        self._timestamp = 0
        self._cursor = (
            FileCursor(self._read, stored, again)
            if self.is_named
            else PipeCursor(self._read(), stored)
        )

    @property
    def run(self) -> int:
        """Name this reading of the file. One that was resumed keeps its name."""
        return self._cursor.run

    @property
    def skipped(self) -> int:
        """Count the rows passed over as already learned. It is known after the first poll."""
        return self._cursor.skipped

    @property
    def diverged(self) -> bool:
        """Tell whether a file with the same first row was learned further than this one matches."""
        return self._cursor.diverged

    def passed(self) -> Iterator[Record]:
        """Before the first poll, give the records that polls will pass over."""
        return self._cursor.passed()

    def preview(self) -> Iterator[Record]:
        """Before the first poll, give the records that polls will: of a pipe, the first ones."""
        return self._cursor.preview()

    def poll(self, *, max_records: int, max_bytes: int, timeout: float) -> Batch:
        """Return the next batch. On a pipe this waits for at least one more record, or its end."""
        return self._cursor.take(max_records, max_bytes)

    def rewind(self) -> None:
        self._cursor.rewind()

    def caught_up(self) -> bool:
        return self._cursor.finished

    def close(self) -> None:
        self._cursor.close()

    def _read(self) -> Records:
        encode, topic = encoder(Format.JSON), self._path.name
        for row in self._rows():
            if row.problem is None:
                at = self._timestamp = max(self._timestamp, time.time_ns() // 1_000_000)
                yield RowRecord(topic, 0, row.line, at, None, encode(row.event), event=row.event)
            elif row.line > self._last_bad_line:
                self._last_bad_line = row.line
                self._on_bad_row(row.line, row.problem)
