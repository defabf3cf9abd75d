"""How far a file has been learned, as positions that are named by its content."""

import hashlib
import secrets
from collections.abc import Iterator
from itertools import chain, islice

from stream_nb.transport.protocol import Batch, Positions, Record


def new_run() -> int:
    """Name one reading of a file, by a number that a float holds exactly."""
    return 1 + secrets.randbits(52)


class Marks:
    """One run's place in a file. Three kinds of position record it in the store.

    A **mark**, `file:<first>:<all>`, holds a count of events. `<first>` is the digest of the first
    event and `<all>` the digest of all those counted. A run replaces its own mark as it goes, and
    leaves those of other runs, since each may be where some other file ends.

    The **guard**, `file:<first>`, counts the writes from all files that start alike. Of two runs
    that write from the same place it refuses the second, wherever their batches end.

    `file:<first>-run` names the **run**. Going on from a mark continues the run that left it.
    With `again`, a file that was learned to its end is read once more, as a new run.
    """

    def __init__(self, *, again: bool = False) -> None:
        self.run = self._new_run = new_run()
        self._again = again
        self._own: dict[str, int] = {}  # This run's last two marks, and its events up to each.
        self._start_over()

    def _start_over(self) -> None:
        self._digest = hashlib.sha256()
        self._guard = self._mark = ""
        self._writes: int | None = None
        self._events = 0
        self._learned = 0  # Of those events, the ones that this run learned.
        self._obsolete: list[str] = []
        self.run, self.diverged = self._new_run, False

    @property
    def skipped(self) -> int:
        """Count the events before this place that other runs learned."""
        return max(0, self._events - self._learned)

    def resume(self, events: Iterator[bytes], stored: Positions) -> int:
        """Go to the furthest stored mark that matches `events`, and count the events before it."""
        self._start_over()
        first = next(events, None)
        if first is None:
            return 0
        self._guard = f"file:{hashlib.sha256(first).hexdigest()[:32]}"
        self._writes = stored.get(self._guard)
        counts = {count for name, count in stored.items() if name.startswith(f"{self._guard}:")}
        digest, matched, count = hashlib.sha256(), [], -1
        for count, event in enumerate(islice(chain([first], events), max(counts, default=0)), 1):
            digest.update(event)
            if count in counts and (mark := self._name(digest.hexdigest())) in stored:
                self._digest, self._mark, self._events = digest.copy(), mark, count
                self._learned = self._own.get(mark, self._learned)
                matched.append(mark)
        run = stored.get(f"{self._guard}-run", self._new_run)
        if self._again and run != self._new_run and count == self._events and not next(events, b""):
            self._digest, self._mark, self._events = hashlib.sha256(), "", 0
            self._obsolete = matched  # If this run is cut short, the next must not pass its mark.
            return 0
        self.run = run if self._events else self._new_run
        self.diverged = max(counts, default=0) > self._events
        return self._events

    def advance(self, records: list[Record]) -> Batch:
        """Move past these records, and give the batch that stores the move."""
        if not records:
            return Batch([], {}, {})
        start: dict[str, int | None] = {self._guard: self._writes}
        end: dict[str, int | None] = dict.fromkeys(self._obsolete)
        end[f"{self._guard}-run"], self._obsolete = self.run, []
        own = {}
        if self._mark:
            start[self._mark] = self._events
            if self._mark in self._own:
                end[self._mark] = None
                own[self._mark] = self._learned
        self._digest.update(b"".join([record.value or b"" for record in records]))
        self._mark = self._name(self._digest.hexdigest())
        self._events += len(records)
        self._learned += len(records)
        self._writes = (self._writes or 0) + 1
        self._own = own | {self._mark: self._learned}
        return Batch(records, start, end | {self._guard: self._writes, self._mark: self._events})

    def _name(self, digest: str) -> str:
        return f"{self._guard}:{digest[:32]}"
