"""Draw a bounded sample, evenly, from a stream of any length."""

import heapq
import random
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

T = TypeVar("T")

MOST_BYTES = 10_000_000  # as JSON


def sample(
    items: Iterable[T], most: int, key: Callable[[T], str | None] = lambda _: None
) -> list[T]:
    """Keep at most `most` items, fewer if they are large, in their order and the same every time.

    Items with one key are in or out together, and the last of them stands for all.

    >>> sample(["a1", "b1", "a2"], 10, key=lambda item: item[0])
    ['b1', 'a2']
    """
    chance = random.Random(0)
    kept: dict[float, tuple[int, int, T]] = {}  # by rank: the place, the size and the item
    ranks: list[float] = []  # a heap, whose lowest is the first to go
    cut, size = -1.0, 0
    for place, item in enumerate(items):
        name = key(item)
        rank = (random.Random(name) if name else chance).random()
        if rank <= cut:
            continue
        if rank in kept:
            size -= kept[rank][1]
        else:
            heapq.heappush(ranks, rank)
        kept[rank] = place, len(msgspec.json.encode(item)), item
        size += kept[rank][1]
        while len(kept) > most or (size > MOST_BYTES and len(kept) > 1):
            cut = heapq.heappop(ranks)
            size -= kept.pop(cut)[1]
    return [item for _, _, item in sorted(kept.values())]
