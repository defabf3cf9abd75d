"""Tell a file's format from its content, and read it."""

import re
from collections.abc import Callable, Generator, Iterator
from itertools import chain
from pathlib import Path

from stream_nb.errors import StreamNBError
from stream_nb.transport.files.content import STANDARD_INPUT, detect_encoding, opened, read_lines
from stream_nb.transport.files.json_lines import json_rows
from stream_nb.transport.files.parquet import parquet_rows
from stream_nb.transport.files.row import FileOptions, Row, Schema, Unreadable
from stream_nb.transport.files.tables import table_rows

_SAMPLE_CHARACTERS = 1 << 17
_JSON_OBJECT = re.compile(r'\s*\{\s*["}]')
_JSON_LINE = re.compile(r'\s*(\{\s*"[^"]+"\s*:.*\},?|\[\s*(\{|\[|"[^"]).*\])\s*')
_OTHER_FORMATS = {  # by how they start
    r"\s*+\{\s*[\r\n]": "JSON spread over many lines; write one object a line (jq -c .)",
    r'\s*+\[ *+([\r\n]|[{\["\]][^\r\n]*+((?<!\])|\s*+\Z))': (
        "a JSON array; write one object a line (jq -c '.[]')"
    ),
    r"__label__[^\s,;|]++ ": r"in fastText's format; use sed -E 's/^__label__([^ ]+) /\1\t/'",
    r"(?i)(%.*+\s*+)*+@relation\s": "in Weka's ARFF format; save it as CSV",
}


def read_rows(
    path: Path,
    schema: Schema,
    options: FileOptions = FileOptions(),  # noqa: B008 (it is frozen)
    *,
    on_progress: Callable[[int], None] = lambda _: None,
    on_encoding: Callable[[str], None] = lambda _: None,
) -> Generator[Row, None, None]:
    """Stream the rows of a JSON Lines, CSV, TSV or Parquet file. The path `-` is standard input.

    A column or top-level key that matches a wanted name but for case or surrounding space takes
    its spelling. `on_progress` gets the count of the file's own bytes read so far, and
    `on_encoding` an encoding other than UTF-8 that was detected.

    A bad row is yielded with its problem. A file that cannot be read raises `StreamNBError`.
    """
    try:
        with opened(path) as (content, position):
            if content.peek().startswith(b"PAR1\x15"):
                yield from parquet_rows(content, schema.names, on_progress)
                return
            encoding = options.encoding or detect_encoding(content)
            if not (options.encoding or encoding.startswith("utf-8")):
                on_encoding(encoding)
            lines = read_lines(content, encoding, lambda: on_progress(position()))
            yield from _rows(lines, schema, options)
    except (Unreadable, UnicodeError) as error:
        name = "standard input" if path == STANDARD_INPUT else path
        raise StreamNBError(f"cannot read {name}: {error}") from None


def _rows(lines: Iterator[str], schema: Schema, options: FileOptions) -> Iterator[Row]:
    filled = ((n, line) for n, line in enumerate(lines, 1) if line.strip(" \t,;|\r\n"))
    start, first = next(filled, (1, ""))
    sample, size = [first], len(first)
    if not options.delimiter and _JSON_OBJECT.match(sample[0]):  # A slow pipe is not held up.
        return json_rows(chain(sample, lines), start, schema.names)
    while size <= _SAMPLE_CHARACTERS and (line := next(lines, "")):
        sample.append(line)
        size += len(line)
    if not options.delimiter:
        for pattern, what in _OTHER_FORMATS.items():
            if re.match(pattern, "".join(sample)):
                raise Unreadable(f"it is {what}")
        are_json = [bool(_JSON_LINE.fullmatch(line)) for line in sample if line.strip()]
        if 2 * sum(are_json) >= len(are_json):
            return json_rows(chain(sample, lines), start, schema.names)
    return table_rows(sample, lines, start, schema, options)
