"""A file as a `Source`."""

import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from stream_nb.serde.codecs import Format, encoder
from stream_nb.transport.files.content import STANDARD_INPUT
from stream_nb.transport.files.cursors import FileCursor, PipeCursor, Records
from stream_nb.transport.files.row import Row
from stream_nb.transport.protocol import Batch, Positions, Record, StoredPositions


class FileSource:
    """The events of a file that the store has not yet learned. `rows` reads it from the start.

    Each batch must be written, or `rewind` called, before the next poll. `on_bad_row` gets each
    bad row's line and problem once, however often the file is read.
    """

    def __init__(
        self,
        path: Path,
        rows: Callable[[], Iterator[Row]],
        *,
        stored: StoredPositions,
        on_bad_row: Callable[[int, str], None],
    ) -> None:
        self._path = path
        self._rows = rows
        self._on_bad_row = on_bad_row
        self._last_bad_line = 0
        self._timestamp = 0
        self._cursor = (
            FileCursor(self._read, stored)
            if path != STANDARD_INPUT and path.is_file()
            else PipeCursor(self._read(), stored)
        )

    @property
    def skipped(self) -> int:
        """Count the rows passed over as already learned. It is known after the first poll."""
        return self._cursor.skipped

    @property
    def diverged(self) -> bool:
        """Tell whether a file with the same first row was learned further than this one matches.

        If this is an edited copy of that file, the rows they share may be counted again.
        """
        return self._cursor.diverged

    def poll(self, *, max_records: int, max_bytes: int, timeout: float) -> Batch:
        """Return the next batch. On a pipe this waits until the batch is full or the pipe ends."""
        return self._cursor.take(max_records, max_bytes)

    def rewind(self) -> None:
        self._cursor.rewind()

    def commit(self, positions: Mapping[str, int | None]) -> None:
        """Do nothing: a file has no consumer group."""

    def ends(self) -> Positions:
        return {}

    def lag(self) -> int:
        return 0

    def caught_up(self) -> bool:
        return self._cursor.finished

    def topic_ids(self) -> Mapping[str, str]:
        return {}

    def close(self) -> None:
        self._cursor.close()

    def _read(self) -> Records:
        encode, topic = encoder(Format.JSON), self._path.name
        for row in self._rows():
            if row.problem is None:
                self._timestamp = max(self._timestamp, time.time_ns() // 1_000_000)
                yield Record(topic, 0, row.line, self._timestamp, None, encode(row.event))
            elif row.line > self._last_bad_line:
                self._last_bad_line = row.line
                self._on_bad_row(row.line, row.problem)
