"""Parquet to rows, with the values that JSON would hold."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from decimal import Decimal
from io import BufferedReader, FileIO
from typing import Any

from stream_nb.batching import MOST_BYTES, MOST_ITEMS
from stream_nb.transport.files.row import Row, Unreadable, respelled

_PLAIN = frozenset([str, int, float, bool, type(None)])


def parquet_rows(
    content: BufferedReader, names: Sequence[str], on_progress: Callable[[int], None]
) -> Iterator[Row]:
    """Give the rows, numbered from 1, holding part of one row group at a time."""
    try:
        import pyarrow.parquet  # Slow to import, and optional.
    except ImportError:
        raise Unreadable("Parquet needs pyarrow, from the `parquet` extra") from None
    with ExitStack() as stack:
        source: Any = content.raw
        if not (isinstance(source, FileIO) and source.seekable()):  # The index is at the end.
            shutil.copyfileobj(content, source := stack.enter_context(tempfile.TemporaryFile()))
        try:
            file = pyarrow.parquet.ParquetFile(source, buffer_size=1 << 20)
            keys = respelled(file.schema_arrow.names, names)
            count, size = 0, os.fstat(source.fileno()).st_size
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                fitting = MOST_BYTES * group.num_rows // (group.total_byte_size + 1)
                rows = min(fitting + 1, MOST_ITEMS)
                for batch in file.iter_batches(rows, row_groups=[number], use_threads=False):
                    for values in zip(*map(_values, batch.columns), strict=True):
                        count += 1
                        yield Row(count, dict(zip(keys, values, strict=True)))
                    on_progress(size * count // max(count, file.metadata.num_rows))
        except (pyarrow.ArrowException, ValueError, OverflowError) as error:
            raise Unreadable(f"the Parquet data is damaged or not supported: {error}") from None


def _values(column: Any) -> list[Any]:
    if str(column.type).startswith("time"):  # Python's own times cannot hold nanoseconds.
        column = column.cast("string")
    values: list[Any] = column.to_pylist()
    return values if _PLAIN.issuperset(map(type, values)) else list(map(_plain, values))


def _plain(value: Any) -> Any:
    match value:
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case [tuple(), *_]:  # a map
            return {str(_plain(key)): _plain(item) for key, item in value}
        case list():
            return list(map(_plain, value))
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case bytes():  # Some writers store text so; anything else may be an id.
            text = value.decode(errors="ignore")
            return text if text.encode() == value else value.hex()
    return value if type(value) in _PLAIN else str(value)
