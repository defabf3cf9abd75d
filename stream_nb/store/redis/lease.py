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
MOST_SECONDS = 20.0  # the same, for a writer whose turns have been slow
POLL_SECONDS = 0.004


class Lease:
    """The lease is for speed, not safety, so a writer that cannot have it goes ahead anyway.

    A writer asks for twice the time that its last turn took. If a slow writer's lease always ran
    out, the others' commits would make all its plans stale.
    """

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._lock, self._is_held = threading.RLock(), False
        self._seconds = SECONDS

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._is_held:
                yield
                return
            expiry, self._is_held = self._take(), True
            began = time.monotonic()
            try:
                yield
            finally:
                self._is_held = False
                self._seconds = min(max(2 * (time.monotonic() - began), SECONDS), MOST_SECONDS)
                if time.monotonic() < expiry:
                    with suppress(Unavailable):
                        self._keys.call("UNLINK", LEASE)

    def _take(self) -> float:
        """Wait for the lease, and give the time at which it ends: 0 if it could not be had."""
        deadline = time.monotonic() + SECONDS + MOST_SECONDS
        with suppress(Full):
            while (asked_at := time.monotonic()) < deadline:
                if self._keys.call("SET", LEASE, "", "NX", "PX", int(1000 * self._seconds)):
                    return asked_at + self._seconds
                time.sleep(random.uniform(0.5, 1.5) * POLL_SECONDS)
        return 0.0
