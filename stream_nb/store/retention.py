"""The events that scorers remember. Each value starts with its time, and the oldest go first."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

TIME_DIGITS = 13
ENTRY_OVERHEAD = 200  # about the bytes that Redis spends on an entry, beyond its name and value


class Retention(NamedTuple):
    oldest: int  # Entries from before this time go.
    most_bytes: int


class Usage(NamedTuple):
    entries: int
    bytes: int  # as `Retention.most_bytes` counts them
    oldest: int | None


def stamped(text: str, at: int) -> str:
    return f"{at:0{TIME_DIGITS}} {text}"


def unstamped(value: str) -> str:
    return value[TIME_DIGITS + 1 :]


def stamped_at(value: str | bytes) -> int:
    """Raise `ValueError` for a value with no time."""
    return int(value[:TIME_DIGITS])


def retained_bytes(entries: Mapping[str, str]) -> int:
    text = "".join([*entries, *entries.values()])
    return len(text.encode()) + ENTRY_OVERHEAD * len(entries)


class Retained:
    """Remembered events in this process's memory, oldest first."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self.entries = OrderedDict(sorted(entries.items(), key=lambda entry: stamped_at(entry[1])))
        self._bytes = retained_bytes(entries)

    @property
    def usage(self) -> Usage:
        oldest = next(map(stamped_at, self.entries.values()), None)
        return Usage(len(self.entries), self._bytes, oldest)

    def put(self, entries: Mapping[str, str], retention: Retention) -> None:
        self.delete(entries)
        self.entries.update(entries)
        self._bytes += retained_bytes(entries)
        while self.entries:
            name, value = next(iter(self.entries.items()))
            if self._bytes <= retention.most_bytes and stamped_at(value) >= retention.oldest:
                break
            self.delete([name])

    def delete(self, names: Iterable[str]) -> None:
        held = self.entries
        self._bytes -= retained_bytes({name: held.pop(name) for name in names if name in held})
