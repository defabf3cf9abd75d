"""Small models, and ways to look at them."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from stream_nb.errors import Unavailable
from stream_nb.learning.setup import open_model
from stream_nb.spec import Overrides
from stream_nb.store.cells import MODEL_TABLES, Cells, Delta
from stream_nb.store.protocol import OFFSETS, Store, Write

T = TypeVar("T")

SPAM = "counts:text:spam"


def create(store: Store, **spec: object) -> Store:
    open_model(store, Overrides(spec))
    return store


def batch(offset: int, words: Mapping[str, int], label: str = "spam") -> Write:
    """The write of one event, which moves a partition on from `offset`."""
    return Write(
        expect={OFFSETS: {"labels:0": str(offset) if offset else None}},
        add=Delta(cells={"classes": {label: 1}, f"counts:text:{label}": dict(words)}),
        put={OFFSETS: {"labels:0": str(offset + 1)}},
    )


def counts(store: Store) -> Cells:
    """The model's tables as its replica has them."""
    return store.replica().tables.flat()


def stored_counts(store: Store) -> Cells:
    """The model's tables as the store has them."""
    return {
        table: {name: int(count) for page in store.scan(table) for name, count in page.items()}
        for table in store.tables()
        if table.startswith(MODEL_TABLES)
    }


def eventually(attempt: Callable[[], T], seconds: float = 90) -> T:
    """Repeat until the result is true, waiting out a server that is away."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(Unavailable):
            if result := attempt():
                return result
        time.sleep(0.05)
    result = attempt()
    assert result, "the condition never held"
    return result
