"""Notice a file whose rows are grouped by label."""

from collections import Counter
from collections.abc import Iterable, Iterator

from stream_nb.learning.labels import Labelled

RUNS_PER_CLASS = 3  # A few sorted files may have been joined.


class LabelOrder:
    """Counts the runs of equal labels among the rows that pass through `watch`."""

    def __init__(self) -> None:
        self._labels: Counter[str] = Counter()
        self._changes = -1

    def watch(self, rows: Iterable[Labelled]) -> Iterator[Labelled]:
        last = None
        for row in rows:
            if row.label is not None:
                self._labels[row.label] += 1
                self._changes += row.label != last
                last = row.label
            yield row

    @property
    def is_grouped(self) -> bool:
        """Tell whether the label changes far less often than even a stream with bursts does."""
        rows = self._labels.total() or 1
        by_chance = rows - sum(count**2 for count in self._labels.values()) / rows
        few = max(RUNS_PER_CLASS * len(self._labels), by_chance / 50)
        return 0 < self._changes <= min(few, by_chance / 2)
