"""The model file: gzip around a header line and one msgpack map of tables."""

import gzip
import os
import re
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgpack
import msgspec

from stream_nb.errors import StreamNBError
from stream_nb.store.checks import check_snapshot
from stream_nb.store.protocol import Snapshot
from stream_nb.store.replica import FORMAT, check_format

MAGIC = b"stream_nb model, format "
GZIP = 16 + zlib.MAX_WBITS  # how zlib is told to expect a gzip header
MOST_EXPANSION = 250  # gzip's fastest level, at which models are saved, stays below 230
LARGEST_VALUE = 32_000_000

# A mistyped URL is refused as one. As a path it would be printed, password and all.
URL = re.compile(r"://|^\s*(rediss?(\+sentinel)?|unix):|:.*@|^[\w.-]+:\d+(/\d+)?$", re.I | re.S)


def save(path: Path, name: str, snapshot: Snapshot) -> None:
    """Replace the file in one step. Only its owner can read it."""
    target, draft = path.resolve(), None
    try:
        with tempfile.NamedTemporaryFile(
            dir=target.parent, prefix=f".{target.name}.", delete=False
        ) as file:
            draft = Path(file.name)
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed:
                packed.write(b"%s%d\n" % (MAGIC, FORMAT))
                packed.write(msgspec.msgpack.encode([name, snapshot]))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
        _sync(target.parent)
    except OSError as error:
        raise _inaccessible("write", path, error) from None
    finally:
        if draft:
            draft.unlink(missing_ok=True)


def load(path: Path) -> tuple[str, Snapshot]:
    """Give the name under which the model was saved, and its tables."""
    try:
        with path.open("rb") as packed, gzip.open(packed) as file:
            header = file.readline(100)
            if not header.startswith(MAGIC):
                raise gzip.BadGzipFile("it has no model header")
            check_format(header.removeprefix(MAGIC).strip().decode(errors="replace"))
            name, snapshot = _unpack(_Bounded(file, packed))
        check_snapshot(snapshot)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, msgpack.UnpackException) as error:
        raise StreamNBError(f"{path} is damaged, or is not a stream-nb model: {error}") from None
    except OSError as error:
        raise _inaccessible("read", path, error) from None
    return name, snapshot


class _Bounded:
    """Reads a gzip file, and refuses it as soon as it has expanded more than a model can."""

    def __init__(self, file: gzip.GzipFile, packed: IO[bytes]) -> None:
        self._file, self._packed = file, packed

    def read(self, size: int) -> bytes:
        if self._file.tell() > MOST_EXPANSION * self._packed.tell():
            raise ValueError(f"it expands to over {MOST_EXPANSION} times its size")
        return self._file.read(size)


def _unpack(file: _Bounded) -> tuple[str, Snapshot]:
    """Check each piece as it comes, so that nonsense is refused before it fills memory."""
    stream = msgpack.Unpacker(
        file, read_size=1 << 16, max_buffer_size=LARGEST_VALUE, max_array_len=2, max_map_len=0
    )

    def text() -> str:
        if not isinstance(value := stream.unpack(), str):
            raise ValueError("it holds something other than text")
        return value

    stream.read_array_header()
    name = text()
    snapshot = {
        text(): {text(): text() for _ in range(stream.read_map_header())}
        for _ in range(stream.read_map_header())
    }
    if stream.read_bytes(1):  # Reading to the end also compares gzip's checksum.
        raise ValueError("something follows the model")
    return name, snapshot


def _inaccessible(verb: str, path: Path, error: OSError) -> StreamNBError:
    if URL.search(str(path)):
        return StreamNBError(f"cannot {verb} a model file at a URL; give the path of a file")
    return StreamNBError(f"cannot {verb} {path}: {error.strerror}")


def _sync(directory: Path) -> None:
    """Make a rename outlast a power cut, where the system allows it."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_model(path: Path) -> bool:
    """Tell whether a file is one that saving may replace: empty, or a model, even a damaged one."""
    try:
        with path.open("rb") as file:
            start = file.read(4096)
        return not start or zlib.decompressobj(GZIP).decompress(start, len(MAGIC)) == MAGIC
    except (OSError, zlib.error):
        return False
