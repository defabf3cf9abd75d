"""A file's bytes, in pieces: opened and gunzipped."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Generator
from pathlib import Path
from typing import cast

from stream_nb.transport.files.row import Unreadable

STANDARD_INPUT = Path("-")

_CHUNK_BYTES = 1 << 16
_GZIP = b"\x1f\x8b"
_OTHER_FORMATS = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet or another Office document",
    b"%PDF-": "a PDF document",
    b"PAR1\x15": "a Parquet file",
}


def read_chunks(
    path: Path, on_progress: Callable[[int], None] | None
) -> Generator[bytes, None, None]:
    """Yield the content as it arrives. A chunk ends at a line feed unless the line is long."""
    try:
        with io.BufferedReader(_open(path), _CHUNK_BYTES) as file:
            stream = gzip.open(file) if file.peek().startswith(_GZIP) else file  # noqa: SIM115
            _refuse_other_formats(stream.peek(_CHUNK_BYTES))
            while chunk := stream.read1(_CHUNK_BYTES):
                yield chunk if chunk.endswith(b"\n") else chunk + stream.readline(_CHUNK_BYTES)
                if on_progress and file.seekable():
                    on_progress(file.tell())
    except EOFError:
        raise Unreadable("the gzip data is truncated") from None
    except (gzip.BadGzipFile, zlib.error):
        raise Unreadable("the gzip data is damaged") from None
    except OSError as error:
        raise Unreadable((error.strerror or str(error)).lower()) from None


def _open(path: Path) -> io.RawIOBase:
    """Open with no buffer, which would wait for a slow pipe to fill it."""
    if path == STANDARD_INPUT:
        if sys.stdin is None:
            raise Unreadable("it is closed")
        return cast(io.RawIOBase, getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))
    return io.FileIO(path)


def _refuse_other_formats(start: bytes) -> None:
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise Unreadable(f"it is {kind}; save the data as CSV or JSON Lines")
