"""How fast a model is learning, from what successive overviews say."""

from collections import deque
from typing import NamedTuple

from stream_nb.analysis.overview import Overview

HISTORY = 60  # steps
RECENT = 5


class Step(NamedTuple):
    events: int
    seconds: float


class Pace:
    def __init__(self) -> None:
        self._last: tuple[Overview, float] | None = None
        self._steps: deque[Step] = deque(maxlen=HISTORY)

    def note(self, overview: Overview, at: float) -> None:
        if self._last:
            before, then = self._last
            self._steps.append(Step(_learned(before, overview), at - then))
        self._last = overview, at

    @property
    def rate(self) -> float | None:
        """Events a second, over the last few steps."""
        recent = list(self._steps)[-RECENT:]
        return sum(s.events for s in recent) / sum(s.seconds for s in recent) if recent else None

    @property
    def history(self) -> list[float]:
        return [step.events / step.seconds for step in self._steps]


def _learned(before: Overview, after: Overview) -> int:
    """A window can hold the total still while offsets move, and a file moves no offsets."""
    read = sum(after.offsets.get(name, offset) - offset for name, offset in before.offsets.items())
    return max(read, after.events - before.events, 0)
