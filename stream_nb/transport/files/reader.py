"""Tell a file's format from its content, and read it."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, dropwhile
from pathlib import Path

from stream_nb.errors import StreamNBError
from stream_nb.transport.files.content import STANDARD_INPUT, read_chunks
from stream_nb.transport.files.json_lines import json_rows
from stream_nb.transport.files.lines import Line, read_lines
from stream_nb.transport.files.row import Row, Unreadable
from stream_nb.transport.files.tables import table_rows

_SAMPLE_CHARACTERS = 1 << 17
_JSON_OBJECT = re.compile(r'\s*\{\s*["}]')
_JSON_LINE = re.compile(r'\{.*\},?|\[\s*[{\["].*\]')
_JSON_ARRAY = re.compile(r'\s*\[\s*([{\["\]]|$)')


def read_rows(
    path: Path, names: Sequence[str], on_progress: Callable[[int], None] | None = None
) -> Generator[Row, None, None]:
    """Stream the rows of a JSON Lines, CSV or TSV file, or of standard input if `path` is `-`.

    `names` are the label's, the fields' and the id's, in that order. A column or top-level key
    that matches one but for case or surrounding space takes its spelling. `on_progress` gets the
    count of the file's own bytes read so far, unless it is a pipe.

    A bad row is yielded with its problem. A file that cannot be read raises `StreamNBError`.
    """
    try:
        with closing(read_chunks(path, on_progress)) as chunks:
            yield from _rows(read_lines(chunks), names)
    except Unreadable as error:
        name = "standard input" if path == STANDARD_INPUT else path
        raise StreamNBError(f"cannot read {name}: {error}") from None


def _rows(lines: Iterator[Line], names: Sequence[str]) -> Iterator[Row]:
    lines = dropwhile(lambda line: not (line.problem or line.text.strip(" \t,;|")), lines)
    first = next(lines, None)
    if first is None:
        return iter(())
    if _JSON_OBJECT.match(first.text):  # No sample is needed, so a slow pipe is not held up.
        return json_rows(chain([first], lines), names)
    if first.text.strip() == "{":
        raise Unreadable("it is JSON spread over many lines; write one object a line (jq -c .)")
    sample = _sample(chain([first], lines))
    texts = [text for line in sample if (text := line.text.strip())]
    if _JSON_ARRAY.match(first.text) and (len(texts) == 1 or not texts[0].endswith("]")):
        raise Unreadable("it is a JSON array; write one object a line (jq -c '.[]')")
    if 2 * sum(bool(_JSON_LINE.fullmatch(text)) for text in texts) >= len(texts):
        return json_rows(chain(sample, lines), names)
    return table_rows(sample, lines, names)


def _sample(lines: Iterator[Line]) -> list[Line]:
    sample, size = [], 0
    for line in lines:
        sample.append(line)
        size += len(line.text) + 1
        if size > _SAMPLE_CHARACTERS:
            break
    return sample
