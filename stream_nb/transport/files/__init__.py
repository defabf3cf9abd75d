"""Files as sources of events: JSON Lines, CSV, TSV and Parquet, plain or gzipped."""

from stream_nb.transport.files.reader import read_rows
from stream_nb.transport.files.row import FileOptions, Row, Schema
from stream_nb.transport.files.source import FileSource

__all__ = ["FileOptions", "FileSource", "Row", "Schema", "read_rows"]
