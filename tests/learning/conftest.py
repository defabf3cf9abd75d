from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import pytest

from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import Store
from stream_nb.store.redis import RedisStore


@pytest.fixture(params=["memory", "redis"])
def reach(request, name) -> Iterator[Callable[[], Store]]:
    """Reach one model, as often as there are processes that share it."""
    if request.param == "memory":
        store = MemoryStore(name)
        yield lambda: store
        return
    url = request.getfixturevalue("redis_url")
    with ExitStack() as stores:
        yield lambda: stores.enter_context(closing(RedisStore(url, name)))
