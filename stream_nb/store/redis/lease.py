"""Let writers take turns, so that they do not plan commits that would be stale."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stream_nb.errors import Unavailable
from stream_nb.store.redis.faults import Full
from stream_nb.store.redis.keys import LEASE, Keys

SECONDS = 2.0  # that a writer which dies holds up the others
POLL_SECONDS = 0.004


class Lease:
    """Nothing depends on it for safety, so a writer that cannot have it goes ahead anyway."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._lock, self._is_held = threading.RLock(), False

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._is_held:
                yield
                return
            expiry, self._is_held = self._take(), True
            try:
                yield
            finally:
                self._is_held = False
                if time.monotonic() < expiry:
                    with suppress(Unavailable):
                        self._keys.call("UNLINK", LEASE)

    def _take(self) -> float:
        """Give the time until which it is ours."""
        deadline = time.monotonic() + 2 * SECONDS
        with suppress(Full):
            while (asked_at := time.monotonic()) < deadline:
                if self._keys.call("SET", LEASE, "", "NX", "PX", int(1000 * SECONDS)):
                    return asked_at + SECONDS
                time.sleep(random.uniform(0.5, 1.5) * POLL_SECONDS)
        return 0.0
