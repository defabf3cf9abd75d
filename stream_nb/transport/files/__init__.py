"""Files as sources of events: JSON Lines, CSV and TSV, plain or gzipped."""

from stream_nb.transport.files.reader import read_rows
from stream_nb.transport.files.row import Row
from stream_nb.transport.files.source import FileSource

__all__ = ["FileSource", "Row", "read_rows"]
