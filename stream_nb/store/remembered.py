"""The events that scorers remember, for labels that carry only an id.

Many scorers write them at once, so they are in no commit. Each value starts with its time, as
`stamped` spells it, and the oldest go first.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

TIME_DIGITS = 13
ENTRY_OVERHEAD = 200  # about the bytes that Redis spends on an entry, beyond its name and value


class Retention(NamedTuple):
    oldest: int  # Entries from before this time go.
    most_bytes: int
    by_scope: bool = False  # Room is made in the largest scope, so that none pushes out the rest.


class RememberedUsage(NamedTuple):
    entries: int
    bytes: int  # as `Retention.most_bytes` counts them
    oldest: int | None


class RememberedEvents(ABC):
    @abstractmethod
    def put(self, entries: Mapping[str, str], retention: Retention) -> None:
        """Keep `stamped` values by id and drop the oldest, or raise `NoModel`."""

    @abstractmethod
    def get(self, ids: Iterable[str]) -> dict[str, str]: ...

    @abstractmethod
    def ids(self, prefix: str) -> set[str]:
        """List the ids that start so, which takes a pass over all."""

    @abstractmethod
    def delete(self, ids: Iterable[str]) -> None: ...

    @abstractmethod
    def usage(self) -> RememberedUsage: ...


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
