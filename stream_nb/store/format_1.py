"""Read what format 1 wrote: its files, its pickles and its change stream.

Format 2 keeps every table of format 1 under its name, so these become `Changes` as they are.
What is left to migrate in Redis is in `redis.upgrade`, and a learner converts its own tables.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, Literal

import msgspec

from stream_nb.store.changes import PAGE_ENTRIES, Changes, parse_counts
from stream_nb.store.schema import FORMAT, META, holds_counts

Values = Mapping[str, str | Literal[False]]
"""A table's text by name. False deletes."""

_stream_entry = msgspec.msgpack.Decoder(list[tuple[str, list[str], list[str | bool]]])


def stream_entry(packed: bytes) -> Changes:
    tables: dict[str, dict[str, str | Literal[False]]] = {}
    for table, names, values in _stream_entry.decode(packed):
        for name, value in zip(names, values, strict=True):
            tables.setdefault(table, {})[name] = value if isinstance(value, str) else False
    return _changes(tables)


def file_pages(stream: Any) -> Iterator[Changes]:
    """Read the map of tables that comes next in a `msgpack.Unpacker`."""

    def text() -> str:
        if not isinstance(value := stream.unpack(), str):
            raise ValueError("it holds something other than text")
        return value

    return pages(
        (text(), ((text(), text()) for _ in range(stream.read_map_header())))
        for _ in range(stream.read_map_header())
    )


def pages(tables: Iterable[tuple[str, Iterable[tuple[str, str]]]]) -> Iterator[Changes]:
    """Turn a whole model's tables into an export, which starts with `meta`."""
    later = (
        _changes({table: page}) for table, entries in tables for page in _pages_of(iter(entries))
    )
    earlier = []
    for page in later:
        if page.meta:
            yield Changes(meta=upgraded(page.meta))
            break
        earlier.append(page)
    yield from chain(earlier, later)


def upgraded(meta: Mapping[str, str | None]) -> dict[str, str | None]:
    return {**meta, "format": str(FORMAT)} if meta.get("format") == "1" else {**meta}


def _pages_of(entries: Iterator[tuple[str, str]]) -> Iterator[Values]:
    while page := dict(islice(entries, PAGE_ENTRIES)):
        yield page


def _changes(tables: Mapping[str, Values]) -> Changes:
    changes, counts = Changes(), {}
    for table, values in tables.items():
        if table == META:
            changes.meta = {name: value or None for name, value in values.items()}
        elif holds_counts(table):
            spelled = [b"0" if value is False else value.encode() for value in values.values()]
            counts[table] = list(map(str.encode, values)), spelled
        else:
            changes.tables[table] = {
                k.encode(): v.encode() if v else None for k, v in values.items()
            }
    changes.counts = parse_counts(counts) if counts else None
    return changes
