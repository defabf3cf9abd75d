"""A file's bytes, in pieces: opened, counted and gunzipped."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Generator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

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
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            counted = io.BufferedReader(_Counted(file, on_progress), _CHUNK_BYTES)
            stream = gzip.open(counted) if counted.peek().startswith(_GZIP) else counted  # noqa: SIM115
            _refuse_other_formats(stream.peek(_CHUNK_BYTES))
            while chunk := stream.read1(_CHUNK_BYTES):
                yield chunk if chunk.endswith(b"\n") else chunk + stream.readline(_CHUNK_BYTES)
    except EOFError:
        raise Unreadable("the gzip data is truncated") from None
    except (gzip.BadGzipFile, zlib.error):
        raise Unreadable("the gzip data is damaged") from None
    except OSError as error:
        raise Unreadable((error.strerror or str(error)).lower()) from None


def _refuse_other_formats(start: bytes) -> None:
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise Unreadable(f"it is {kind}; save the data as CSV or JSON Lines")


class _Counted(io.RawIOBase):
    """Reports how many bytes have been taken from a file, which may be a pipe."""

    def __init__(self, file: Any, on_progress: Callable[[int], None] | None) -> None:
        self._file = file
        self._on_progress = on_progress
        self._count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._file.readinto1(buffer)
        self._count += size
        if self._on_progress:
            self._on_progress(self._count)
        return size
