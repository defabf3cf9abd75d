"""The model file: gzip around a header line and one msgpack map of tables."""

import gzip
import os
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from stream_nb.errors import StreamNBError
from stream_nb.store.checks import check_snapshot
from stream_nb.store.protocol import Snapshot
from stream_nb.store.replica import FORMAT, check_format

MAGIC = b"stream_nb model, format "
GZIP = 16 + zlib.MAX_WBITS  # how zlib is told to expect a gzip header


def save(path: Path, name: str, snapshot: Snapshot) -> None:
    """Replace the file in one step. Only its owner can read it."""
    path = path.resolve()
    draft = None
    try:
        with tempfile.NamedTemporaryFile(
            dir=path.parent, prefix=f".{path.name}.", delete=False
        ) as file:
            draft = Path(file.name)
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed:
                packed.write(b"%s%d\n" % (MAGIC, FORMAT))
                packed.write(msgspec.msgpack.encode([name, snapshot]))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        _sync(path.parent)
    except OSError as error:
        raise StreamNBError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if draft:
            draft.unlink(missing_ok=True)


def load(path: Path) -> tuple[str, Snapshot]:
    """Give the name under which the model was saved, and its tables."""
    try:
        with gzip.open(path) as file:
            header = file.readline(100)
            if not header.startswith(MAGIC):
                raise gzip.BadGzipFile("it has no model header")
            body = file.read()  # Only now has the checksum shown that the header is intact.
        check_format(header.removeprefix(MAGIC).strip().decode(errors="replace"))
        name, snapshot = msgspec.msgpack.decode(body, type=tuple[str, Snapshot])
        check_snapshot(snapshot)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise StreamNBError(f"{path} is damaged, or is not a stream-nb model: {error}") from None
    except OSError as error:
        raise StreamNBError(f"cannot read {path}: {error.strerror}") from None
    return name, snapshot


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
