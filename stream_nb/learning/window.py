"""Decide which events are recent enough to count.

The window is cut into slices, and `horizon`, in `meta`, is the oldest that still counts. It moves
first, and every write expects it, so nothing touches a slice while it is being subtracted.
"""

from collections.abc import Callable, Collection, Sequence

from stream_nb.learning.lessons import Lesson
from stream_nb.spec import milliseconds
from stream_nb.store.protocol import Store, Write, damaged, now, read_all
from stream_nb.store.replica import META, Replica

SLICES_PER_WINDOW = 10
CLOCKS = "clocks"  # partition -> the timestamps of its last few records
RECENT, TRUSTED = 5, 3  # A time is believed once three of those have reached it.


class Window:
    """The window as one write finds it. A model with no window has a single slice, 0."""

    def __init__(self, replica: Replica) -> None:
        window = replica.spec.window
        self.by_time = isinstance(window, str)
        self.length = milliseconds(window) if isinstance(window, str) else window or 0
        self._width = max(self.length // SLICES_PER_WINDOW, 1)
        self._meta = {name: replica.meta.get(name) for name in ("horizon", "seen")}
        self.horizon, self._seen = (int(value or 0) for value in self._meta.values())
        self._now = now()

    def place(self, lesson: Lesson) -> int:
        """Give the slice for an event that is counted now."""
        if self.by_time:
            return self._time(lesson) // self._width
        if not self.length:
            return 0
        self._seen += 1
        self.horizon = self._horizon_at(self._seen)
        return (self._seen - 1) // self._width

    def keeps(self, slice: int, repeat: Lesson) -> bool:
        """Tell whether a newer record with the same label leaves the event in its slice."""
        return not self.by_time or self.place(repeat) == slice

    def record(self, lessons: Sequence[Lesson], store: Store, write: Write) -> None:
        """Make a write expect the state that placed its events, and put the state they leave."""
        write.expect[META] = self._meta | write.expect[META]
        if self.by_time and lessons:
            times: dict[str, list[str]] = {}
            for lesson in lessons:
                times.setdefault(f"{lesson.topic}:{lesson.partition}", []).append(
                    str(self._time(lesson))
                )
            write.put[CLOCKS] = {
                name: " ".join([*(before or "").split(), *times[name]][-RECENT:])
                for name, before in store.read({CLOCKS: list(times)})[CLOCKS].items()
            }
        elif self.length and lessons:
            write.put.setdefault(META, {}).update(horizon=str(self.horizon), seen=str(self._seen))

    def advance(self, store: Store, epoch: str, behind: Callable[[], Collection[str]]) -> None:
        """Move the horizon with record time, but not past a partition that has records unread."""
        clocks = {name: _times(text) for name, text in read_all(store, CLOCKS).items()}
        everywhere = [time for times in clocks.values() for time in times]
        if self._horizon_at(_believed(everywhere)) == self.horizon:
            return
        clock = min(map(_believed, [everywhere, *(clocks.get(name, []) for name in behind())]))
        if (horizon := self._horizon_at(clock)) > self.horizon:
            expect = {META: self._meta | {"epoch": epoch}}
            store.write(Write(expect, put={META: {"horizon": str(horizon)}}, frees=True))
            self.horizon = horizon

    def _horizon_at(self, moment: int) -> int:
        return max((moment - self.length) // self._width, self.horizon)

    def _time(self, lesson: Lesson) -> int:
        return min(lesson.timestamp, self._now) if lesson.timestamp >= 0 else self._now


def _times(text: str) -> list[int]:
    try:
        return list(map(int, text.split()))
    except ValueError:
        raise damaged(CLOCKS) from None


def _believed(times: list[int]) -> int:
    return sorted(times)[-TRUSTED] if len(times) >= TRUSTED else 0
