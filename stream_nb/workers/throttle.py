"""Do or log something at most once in so many seconds."""

import logging
import time

log = logging.getLogger(__name__)


class Throttle:
    """True at most once in so many seconds, and the first time."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._last = -float("inf")

    def due(self) -> bool:
        if is_due := time.monotonic() - self._last >= self.seconds:
            self._last = time.monotonic()
        return is_due


class ThrottledLog:
    """Logs a problem when it first appears, and again every so often while it lasts."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._recent: dict[str, float] = {}

    def warn(self, problem: object, remedy: str) -> bool:
        """Tell whether it was logged."""
        text, now = str(problem).rstrip("."), time.monotonic()
        self._recent = {seen: at for seen, at in self._recent.items() if now - at < self._seconds}
        if is_news := text not in self._recent:
            self._recent[text] = now
            log.warning("%s; %s", text, remedy)
        return is_news
