"""Where a model lives: in memory, in a file or in Redis."""

from pathlib import Path

from stream_nb.store.file import FileStore
from stream_nb.store.modelfile import URL
from stream_nb.store.protocol import Store


def open_store(location: str, name: str, *, writable: bool, discarding: bool = False) -> Store:
    """Open a model at a Redis URL or in a file. One opened for `discarding` may be damaged."""
    if not URL.search(location):
        return FileStore(Path(location), name, writable=writable, discarding=discarding)
    from stream_nb.store.redis import RedisStore  # The library works without this slow import.

    return RedisStore(location, name, writable=writable)
