"""A file's content: opened, gunzipped, and as lines of text."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import chardet

from stream_nb import limits
from stream_nb.transport.files.row import Unreadable

STANDARD_INPUT = Path("-")

_HEAD_BYTES = 8 << 20  # The encoding is judged by these.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Windows' own, but for Big5 and the Baltic one, which chardet finds in Western text too often.
_CODE_PAGES = [*(f"cp{number}" for number in range(1250, 1257)), "cp874", "cp932", "cp949", "gbk"]
_INVALID = "\udcff"  # A lone surrogate, which no valid text decodes to.
codecs.register_error("stream_nb.mark", lambda error: (_INVALID, error.end))


class BadLine(str):
    """A line that spoils its row. One that is too long holds only its start."""

    problem: str


@contextmanager
def opened(path: Path) -> Iterator[tuple[io.BufferedReader, Callable[[], int]]]:
    """Give the content, and a function that counts the file's own bytes read so far."""
    if path == STANDARD_INPUT and sys.stdin is None:
        raise Unreadable("it is closed")
    try:
        raw: Any = sys.stdin.buffer if path == STANDARD_INPUT else io.FileIO(path)
        # Standard input's own buffer would wait for a slow pipe to fill ours.
        with io.BufferedReader(getattr(raw, "raw", raw), _HEAD_BYTES) as file:
            is_gzip = file.peek().startswith(b"\x1f\x8b")
            content = _gunzipped(file) if is_gzip else file
            yield content, file.tell if file.seekable() else lambda: 0
    except EOFError:
        raise Unreadable("the gzip data is truncated") from None
    except (gzip.BadGzipFile, zlib.error):
        raise Unreadable("the gzip data is damaged") from None
    except OSError as error:
        raise Unreadable((error.strerror or str(error)).lower()) from None


def _gunzipped(file: io.BufferedReader) -> io.BufferedReader:
    return io.BufferedReader(gzip.GzipFile(fileobj=file), _HEAD_BYTES)


def detect_encoding(content: io.BufferedReader) -> str:
    found = chardet.detect(
        content.peek(),
        max_bytes=_HEAD_BYTES,
        include_encodings=_UNICODE + _CODE_PAGES,
        compat_names=False,
    )
    if found["encoding"] is None:
        raise Unreadable(
            f"it is a spreadsheet or another binary file ({found['mime_type']}); "
            "save the data as CSV, JSON Lines or Parquet, or pass --encoding if it is text"
        )
    return found["encoding"].replace("ascii", "utf-8")


def read_lines(
    content: io.BufferedReader, encoding: str, tick: Callable[[], None]
) -> Iterator[str]:
    """Split after LF, CRLF and CR, and nowhere else. Each line keeps its ending.

    `tick` is called every so often, and at the end.
    """
    text = io.TextIOWrapper(content, encoding, "stream_nb.mark", newline="")
    pieces = iter(partial(text.readline, limits.EVENT_BYTES + 2), "")
    first = next(pieces, "").removeprefix("\ufeff")
    for count, line in enumerate(chain([first] if first else [], pieces)):
        if not count % 256:
            tick()
        if len(line) > limits.EVENT_BYTES + 1:
            if line[-1] not in "\r\n":
                next((piece for piece in pieces if piece[-1] in "\r\n"), None)
            line = BadLine(line[:100] + "\n")
            line.problem = f"the line is longer than {limits.EVENT_BYTES:,} bytes"
        elif _INVALID in line:
            line = BadLine(line)
            line.problem = f"the line has bytes that are not {encoding}; see --encoding"
        yield line
    tick()
