from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

import pytest

from deploy.local import RedisServer
from stream_nb.store import open_store
from stream_nb.store.protocol import Store
from tests.store.servers import PROGRAM


@pytest.fixture
def start(own_redis) -> Callable[..., RedisServer]:
    return partial(own_redis, program=PROGRAM)


@pytest.fixture
def server(start) -> RedisServer:
    return start()


@pytest.fixture
def connect() -> Iterator[Callable[..., Store]]:
    """Open a store that is closed when the test ends."""
    with ExitStack() as stores:

        def open_(location: object, name: str = "m", *, writable: bool = True) -> Store:
            store = open_store(str(location), name, writable=writable)
            return stores.enter_context(closing(store))

        yield open_
