"""Open a file, tell its encoding and its format from its content, and read it."""

import codecs
import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from stream_nb import limits
from stream_nb.errors import StreamNBError
from stream_nb.transport.files import json_rows
from stream_nb.transport.files.delimited import delimited_rows
from stream_nb.transport.files.parquet import parquet_rows
from stream_nb.transport.files.rows import INVALID, BadLine, FileOptions, Row, Unreadable, Wanted
from stream_nb.transport.files.workbook import workbook_rows

STANDARD_INPUT = Path("-")

_HEAD_BYTES = 8 << 20  # The encoding is judged by these.
_MOSTLY_UTF8 = 10  # characters outside ASCII for each byte that is not UTF-8
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Windows' own, but for Big5 and the Baltic one, which chardet finds in Western text too often.
_CODE_PAGES = [*(f"cp{number}" for number in range(1250, 1257)), "cp874", "cp932", "cp949", "gbk"]
_SAMPLE_CHARACTERS = 1 << 17  # The format and a table's layout are judged by these.
_OTHER_FORMATS = {  # by how they start
    r'\s*+\[ *+([\r\n]|[{\["\]][^\r\n]*+((?<!\])|\s*+\Z))': (
        "a JSON array, but not of objects; give each event as an object with named fields"
    ),
    r"__label__[^\s,;|]++ ": r"in fastText's format; use sed -E 's/^__label__([^ ]+) /\1\t/'",
    r"(?i)(%.*+\s*+)*+@relation\s": "in Weka's ARFF format; save it as CSV",
    r"((#|---|[\w-]++: ).*+\s*+)*+([\w-]++:\s*?\n( *- | +)|- )[\w-]++:\s": (
        "YAML; save it as CSV or JSON, with a row or an object for each example"
    ),
    r"((```|//|/\*|#).*+\s*+)++[\[{]\s*[\r\n]": "JSON below a comment or a code fence; remove that",
    r"(?i)\s*+<(\?xml|!doctype html|html)[\s>]": "XML or HTML; save it as CSV or JSON",
}

codecs.register_error("stream_nb.mark", lambda error: (INVALID, error.end))


def read_rows(
    path: Path,
    wanted: Wanted,
    options: FileOptions = FileOptions(),  # noqa: B008 (it is frozen)
    *,
    on_progress: Callable[[int], None] = lambda _: None,
    on_guess: Callable[[str, str], None] = lambda how, option: None,
) -> Generator[Row, None, None]:
    """Stream the rows of a file in any format that we read. The path `-` is standard input.

    A column or top-level key that matches a wanted name but for case or surrounding space takes
    its spelling. `on_progress` gets the count of the file's own bytes read so far. `on_guess` gets
    a choice that may be wrong, such as "as cp1252", and the option that would state it.

    A bad row is yielded with its problem. A file that cannot be read raises `StreamNBError`.
    """
    try:
        with _opened(path) as (content, position):
            if content.peek().startswith(b"PAR1\x15"):
                with _seekable(content) as file:
                    yield from parquet_rows(file, wanted.names, on_progress)
            elif content.peek().startswith(b"PK\x03\x04"):
                with _seekable(content) as file:
                    yield from workbook_rows(file, wanted, options.sheet, on_progress, on_guess)
            else:
                encoding = options.encoding or _detect_encoding(content)
                if not (options.encoding or encoding.startswith("utf-8")):
                    on_guess(f"as {encoding}", "encoding")
                pieces = _pieces(content, encoding, lambda: on_progress(position()))
                yield from _text_rows(pieces, encoding, wanted, options)
    except (Unreadable, UnicodeError) as error:
        name = "standard input" if path == STANDARD_INPUT else path
        raise StreamNBError(f"cannot read {name}: {error}") from None


def _text_rows(
    pieces: Iterator[str], encoding: str, wanted: Wanted, options: FileOptions
) -> Iterator[Row]:
    filled = ((n, line) for n, line in enumerate(pieces, 1) if line.strip(" \t,;|\r\n"))
    start, first = next(filled, (1, ""))
    pieces = chain([first], pieces)
    if not options.delimiter and json_rows.starts_lines(first, wanted.names):
        return json_rows.line_rows(_lines(pieces, encoding), start, wanted.names)  # with no wait

    top = _sample(pieces)
    head, pieces = "".join(top), chain(top, pieces)
    if not options.delimiter and json_rows.starts_document(head):
        return json_rows.document_rows(pieces, start, wanted.names)

    lines = _lines(pieces, encoding)
    sample = _sample(lines) or [""]
    if not options.delimiter:
        for pattern, what in _OTHER_FORMATS.items():
            if re.match(pattern, "".join(sample)):
                raise Unreadable(f"it is {what}")
        if json_rows.are_lines(sample):
            return json_rows.line_rows(chain(sample, lines), start, wanted.names)
    return delimited_rows(sample, lines, start, wanted, options)


def _sample(lines: Iterator[str]) -> list[str]:
    """Take the first lines, and at least two if there are."""
    sample, size = list[str](), 0
    while (size <= _SAMPLE_CHARACTERS or len(sample) < 2) and (line := next(lines, "")):
        sample.append(line)
        size += len(line)
    return sample


@contextmanager
def _opened(path: Path) -> Iterator[tuple[io.BufferedReader, Callable[[], int]]]:
    """Give the content, and a function that counts the file's own bytes read so far."""
    if path == STANDARD_INPUT and sys.stdin is None:
        raise Unreadable("it is closed")
    try:
        raw: Any = sys.stdin.buffer if path == STANDARD_INPUT else io.FileIO(path)
        # Standard input's own buffer would wait for a slow pipe to fill ours.
        with io.BufferedReader(getattr(raw, "raw", raw), _HEAD_BYTES) as file:
            content: io.BufferedReader = file
            if file.peek().startswith(b"\x1f\x8b"):
                content = io.BufferedReader(gzip.GzipFile(fileobj=file), _HEAD_BYTES)
            yield content, file.tell if file.seekable() else lambda: 0
    except EOFError:
        raise Unreadable("the gzip data is truncated") from None
    except (gzip.BadGzipFile, zlib.error):
        raise Unreadable("the gzip data is damaged") from None
    except OSError as error:
        raise Unreadable((error.strerror or str(error)).lower()) from None


@contextmanager
def _seekable(content: io.BufferedReader) -> Iterator[IO[bytes]]:
    """Copy a pipe or gzipped data to a temporary file, for a format whose index is at its end."""
    if isinstance(content.raw, io.FileIO) and content.seekable():
        yield content.raw
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(content, copy)
        copy.flush()
        yield copy


def _detect_encoding(content: io.BufferedReader) -> str:
    if _is_damaged_utf8(content.peek()):
        return "utf-8"  # A code page would garble every row, to save the few with a stray byte.
    import chardet  # slow to import

    found = chardet.detect(
        content.peek(),
        max_bytes=_HEAD_BYTES,
        include_encodings=_UNICODE + _CODE_PAGES,
        compat_names=False,
    )
    if found["encoding"] is None:
        raise Unreadable(
            f"it is an old or encrypted spreadsheet, or another binary file ({found['mime_type']})"
            "; save the data as CSV, JSON, Parquet or .xlsx, or pass --encoding if it is text"
        )
    return found["encoding"].replace("ascii", "utf-8")


def _is_damaged_utf8(head: bytes) -> bool:
    """Tell whether a few bytes are not UTF-8, among many characters outside ASCII that are."""
    strays = others = 0
    pieces = iter(partial(io.BytesIO(head).read, 1 << 16), b"")
    for text in codecs.iterdecode(pieces, "utf-8", "replace"):
        strays += text.count("\ufffd")
        others += len(text) - len(text.encode("ascii", "ignore"))
    return 0 < _MOSTLY_UTF8 * strays < others and b"\0" not in head


def _pieces(content: io.BufferedReader, encoding: str, tick: Callable[[], None]) -> Iterator[str]:
    """Split after LF, CRLF and CR, keeping them, and where a line is too long for a row.

    `tick` is called every so often, and at the end.
    """
    text = io.TextIOWrapper(content, encoding, "stream_nb.mark", newline="")
    pieces = iter(partial(text.readline, limits.EVENT_BYTES + 2), "")
    first = next(pieces, "").removeprefix("\ufeff")
    for count, piece in enumerate(chain([first] if first else [], pieces)):
        if not count % 256 or len(piece) > limits.EVENT_BYTES:
            tick()
        yield piece
    tick()


def _lines(pieces: Iterator[str], encoding: str) -> Iterator[str]:
    """Give one string for each line: a `BadLine` for one that is too long or wrongly encoded."""
    for line in pieces:
        if len(line) > limits.EVENT_BYTES + 1:
            if line[-1] not in "\r\n":
                next((piece for piece in pieces if piece[-1] in "\r\n"), None)
            line = BadLine(line[:100] + "\n")
            line.problem = f"the line is longer than {limits.EVENT_BYTES:,} bytes"
        elif INVALID in line:
            line = BadLine(line)
            line.problem = f"the line has bytes that are not {encoding}; see --encoding"
        yield line
