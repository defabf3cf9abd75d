"""Propose a spec from a sample of events."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stream_nb.analysis.guess import could_be_label, guess_type
from stream_nb.errors import SpecError

# Most telling first. A column of the last group is often a field, so its name only breaks a tie.
_LABEL_NAMES = (
    {"label", "labels"},
    {"class", "target", "y"},
    {"category", "intent", "sentiment", "outcome", "topic"},
)
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z](Id|ID)$")
_GROUPED = re.compile(r"[-+]?\d[\d.]*([,\s][\d.]+)+")  # 12,5 or 1,234.5 or 1 234
_RESERVED = {"retract"}
_RARE = 0.02  # A column that fewer events fill counts as empty.
_MAX_KEYS = 50  # A map of numbers with more keys than this holds token counts, not fields.

Columns = dict[str, list[Any]]


def propose(events: Sequence[Mapping[str, Any]], label: str | None = None) -> dict[str, Any]:
    """Give a spec as plain data, ready for TOML. Values may all be strings, as in a CSV file.

    >>> tickets = [("bug", "It fails to start"), ("idea", "Add a dark theme"), ("bug", "It hangs")]
    >>> propose([{"kind": kind, "title": title} for kind, title in tickets])
    {'label': 'kind', 'fields': {'title': 'text'}}
    """
    columns = _columns(events)
    if not columns:
        raise SpecError("there are no events to propose a spec from")
    label = _find_label(columns) if label is None else _named(label, columns)
    columns = {
        path: values
        for path, values in columns.items()
        if path != label and len(values) >= _RARE * len(events)
    }
    spec: dict[str, Any] = {"label": label}
    if id := _find_id(columns):
        spec["id"] = id
        del columns[id]
    types = {path: guess_type(path, values) for path, values in columns.items()}
    spec["fields"] = {path: type for path, type in types.items() if type}
    if not spec["fields"]:
        raise SpecError(
            f"nothing besides the label {label!r} can be learned from: "
            "the other columns are constant, empty or different in every row"
        )
    return spec


def remarks(events: Sequence[Mapping[str, Any]], spec: Mapping[str, Any]) -> Iterator[str]:
    """Say which columns a proposed spec leaves out, and which hold numbers that are not read."""
    columns = _columns(events)
    others = [path for path in columns if path not in (spec["label"], spec.get("id"))]
    if left_out := [path for path in others if path not in spec["fields"]]:
        yield f"Left out, as there is little to learn from them: {_listed(left_out)}."
    for path in others:
        grouped = [value for value in columns[path] if _GROUPED.fullmatch(str(value))]
        if grouped and spec["fields"].get(path) in (None, "category"):
            yield f"{path!r} holds values such as {grouped[0]!r}. Write numbers as 1234.5."


def _columns(events: Sequence[Mapping[str, Any]], prefix: str = "") -> Columns:
    """Gather the values that are present, by dotted path."""
    gathered = defaultdict(list)
    for event in events:
        for key, value in event.items():
            if value is not None and not (isinstance(value, str) and not value.strip()):
                gathered[f"{prefix}{key}"].append(value)
    return dict(_flattened(gathered))


def _flattened(columns: Columns) -> Iterator[tuple[str, list[Any]]]:
    for path, values in columns.items():
        if all(isinstance(value, Mapping) for value in values) and not _are_token_counts(values):
            yield from _columns(values, f"{path}.").items()
        elif path and path not in _RESERVED:
            yield path, values


def _are_token_counts(maps: list[Mapping[str, Any]]) -> bool:
    if not all(type(count) is int and count >= 0 for each in maps for count in each.values()):
        return False
    keys = set().union(*maps)
    return len(keys) > _MAX_KEYS or 2 * sum(map(len, maps)) < len(keys) * len(maps)


def _named(label: str, columns: Columns) -> str:
    alike = [path for path in columns if path.casefold() == label.strip().casefold()]
    if not alike:
        raise SpecError(f"no event has a value for {label!r}; the columns are {_listed(columns)}")
    return label if label in alike else alike[0]


def _find_label(columns: Columns) -> str:
    plausible = [path for path in _mostly_filled(columns) if could_be_label(columns[path])]
    for names, paths in zip(_LABEL_NAMES, (columns, columns, plausible), strict=True):
        found = [path for path in paths if path.rpartition(".")[2].casefold() in names]
        if len(found) == 1:
            return found[0]
        if found:
            plausible = found
            break
    if len(plausible) == 1:
        return plausible[0]
    if plausible:
        raise SpecError(f"the label could be any of {_listed(plausible)}; pass --label")
    raise SpecError(f"none of {_listed(columns)} looks like a label; pass --label")


def _find_id(columns: Columns) -> str | None:
    """Take a column called `id`, or else the first with such a name that no two events share."""
    for path in sorted(_mostly_filled(columns), key=lambda path: path.casefold() != "id"):
        values = columns[path]
        is_key = _ID_NAME.search(path) and all(type(value) in (str, int) for value in values)
        if is_key and (path.casefold() == "id" or len(set(values)) == len(values)):
            return path
    return None


def _mostly_filled(columns: Columns) -> list[str]:
    fullest = max(map(len, columns.values()), default=0)
    return [path for path, values in columns.items() if 2 * len(values) > fullest]


def _listed(paths: Columns | list[str]) -> str:
    return ", ".join(map(repr, paths))
