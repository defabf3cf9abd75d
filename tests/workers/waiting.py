"""Wait for a condition, with a deadline that only a real failure reaches."""

import time
from collections.abc import Callable

PATIENCE_SECONDS = 300


def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.05)
