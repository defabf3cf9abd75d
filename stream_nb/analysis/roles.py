"""Find the columns that are not evidence: the label, ids, and those that give the label away."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

from stream_nb.analysis.columns import Column
from stream_nb.analysis.guess import could_be_label
from stream_nb.errors import SpecError

# Surest first. A column of the last group is often a field, so its name only breaks a tie.
_LABEL_NAMES = (
    {"label", "labels"},
    {"class", "target", "y"},
    {"category", "intent", "sentiment", "outcome", "topic"},
)
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z](Id|ID)$")
_LEAK = 0.02  # A leak makes at most this share of the mistakes that the commonest label makes.
_LEAST_MISTAKES = 5  # With fewer to avoid, a column may be perfect by chance.


def find_label(columns: Mapping[str, Column], name: str | None) -> str:
    """Give the column of this name, in any case, or with no name the one that looks like it."""
    columns = {path: column for path, column in columns.items() if column}
    if name is not None:
        alike = [path for path in columns if path.casefold() == name.strip().casefold()]
        if not alike:
            raise SpecError(
                f"no event has a value for {name!r}; the columns are {_listed(columns)}"
            )
        return name if name in alike else alike[0]
    plausible = [p for p in _mostly_filled(columns) if could_be_label(list(columns[p].values()))]
    for names, paths in zip(_LABEL_NAMES, (columns, columns, plausible), strict=True):
        if found := [path for path in paths if path.rpartition(".")[2].casefold() in names]:
            plausible = found
            break
    if len(plausible) == 1:
        return plausible[0]
    if plausible:
        raise SpecError(f"the label could be any of {_listed(plausible)}; pass --label")
    raise SpecError(f"none of {_listed(columns)} looks like a label; pass --label")


def is_id(path: str, column: Column) -> bool:
    """Tell whether a column identifies something: the event, or perhaps a user or a shop."""
    kinds = map(type, column.values())
    return bool(_ID_NAME.search(path)) and {str, int, float}.issuperset(kinds)


def find_id(columns: Mapping[str, Column]) -> str | None:
    """Take an id that is nearly unique. One called `id` comes first, and may have corrections."""
    for path in sorted(_mostly_filled(columns), key=lambda path: path.casefold() != "id"):
        column, least = columns[path], 0.9 if path.casefold() == "id" else 0.99
        if is_id(path, column) and len(set(column.values())) >= least * len(column):
            return path
    return None


def gives_away(column: Mapping[int, Hashable], labels: Column) -> bool:
    """Tell whether rows with the same value, or with none, nearly always have the same label."""
    by_value: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for row, label in labels.items():
        by_value[column.get(row)][str(label)] += 1
    groups = [group for group in by_value.values() if group.total() > 1]  # One row proves nothing.
    everything: Counter[str] = Counter()
    for group in groups:
        everything.update(group)
    return (
        everything.total() >= 0.8 * len(labels)
        and _mistakes(everything) >= _LEAST_MISTAKES
        and sum(map(_mistakes, groups)) <= _LEAK * _mistakes(everything)
    )


def _mistakes(labels: Counter[str]) -> int:
    return labels.total() - max(labels.values(), default=0)


def _mostly_filled(columns: Mapping[str, Column]) -> list[str]:
    fullest = max(map(len, columns.values()), default=0)
    return [path for path, column in columns.items() if 2 * len(column) > fullest]


def _listed(paths: Iterable[str]) -> str:
    return ", ".join(map(repr, paths))
