"""Wait for a condition, with a deadline that only a real failure reaches."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

PATIENCE_SECONDS = 300


def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.05)


@contextmanager
def repeating(act: Callable[[], object], *, pause: float) -> Iterator[None]:
    """Do something again and again on another thread, until the block ends."""
    stop = Event()

    def repeat() -> None:
        while not stop.wait(pause):
            act()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        running.result()
