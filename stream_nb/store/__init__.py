"""Where a model lives: in memory, in a file or in Redis."""

from pathlib import Path

from stream_nb.store.directory import Directory
from stream_nb.store.file import FileStore
from stream_nb.store.modelfile import URL
from stream_nb.store.protocol import Store


def open_store(
    location: str, name: str, *, writable: bool, discarding: bool = False, own: bool = False
) -> Store:
    """Open a model at a Redis URL or in a file. One opened for `discarding` may be damaged.

    The name may be an alias. If a model has that name too, readers follow the alias, while writers
    and those who ask for the name's `own` model get that one.
    """
    if not URL.search(location):
        return FileStore(Path(location), name, writable=writable, discarding=discarding)
    from stream_nb.store.redis import RedisStore  # The library works without this slow import.

    return RedisStore(location, name, writable=writable).resolved(own=own or writable)


def open_directory(location: str) -> Directory:
    if not URL.search(location):
        return Directory()
    from stream_nb.store.redis.directory import RedisDirectory

    return RedisDirectory(location)
