"""Spell the classes that a spec's settings name, and lead them through its `relabel`.

With `relabel = {bills = "billing"}`, a threshold for `bills` becomes one for `billing`.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from stream_nb.errors import BadEvent
from stream_nb.fields.values import as_label, as_name, is_number

# The settings that may be tables of classes, and what each makes of the entries of merged ones.
BY_CLASS: dict[str, Callable[[list[float]], float]] = {"prior": sum, "thresholds": max}


def with_class_names(settings: dict[str, Any]) -> dict[str, Any]:
    """A class may be given as the number or boolean that it is taught as."""
    for key in BY_CLASS:
        if isinstance(table := settings.get(key), Mapping):
            settings[key] = {as_name(label): value for label, value in table.items()}
    if is_number(fallback := settings.get("fallback")) or isinstance(fallback, bool):
        settings["fallback"] = as_name(fallback)
    if isinstance(classes := settings.get("classes"), list | tuple):
        settings["classes"] = [_class_name("classes", name) for name in classes] or None
    if isinstance(relabel := settings.get("relabel"), Mapping):
        # Even an empty table stays. It keeps out releases that know nothing of merged classes.
        settings["relabel"] = in_one_step(relabel)
        _follow(settings, settings["relabel"])
    if tables := settings.get("relabel_within"):
        tables = msgspec.convert(tables, dict[str, dict[Any, Any]])
        by_scope = {scope: own for scope, table in tables.items() if (own := in_one_step(table))}
        settings["relabel_within"] = by_scope or None
    return settings


def _follow(settings: dict[str, Any], relabel: Mapping[Any, str | bool]) -> None:
    """Lead the classes that other settings name through `relabel`, as labels are."""
    for key, join in BY_CLASS.items():
        if isinstance(table := settings.get(key), dict) and table.keys() & relabel:
            joined = defaultdict(list)
            for name, value in msgspec.convert(table, dict[str, float]).items():
                joined[relabel.get(name, name)].append(value)
            settings[key] = {name: join(values) for name, values in joined.items() if name} or None
    if isinstance(fallback := settings.get("fallback"), str):
        settings["fallback"] = relabel.get(fallback, fallback) or None
    if isinstance(classes := settings.get("classes"), list):
        names = dict.fromkeys(relabel.get(name, name) for name in classes)
        settings["classes"] = list(filter(None, names)) or None


def in_one_step(relabel: Mapping[Any, Any]) -> dict[str, str | bool]:
    """Lead each old name straight to its last one, so that relabelling twice changes nothing."""
    steps: dict[str, str | bool] = {}
    for old, new in relabel.items():
        if new is True:
            raise ValueError(f"`relabel` gives {old!r} a new name, or false")
        steps[_class_name("relabel", old)] = new is not False and _class_name("relabel", new)
    steps = {old: new for old, new in steps.items() if old != new}
    for old, new in steps.items():
        passed = {old}
        while isinstance(new, str) and new in steps:
            if new in passed:
                raise ValueError(f"`relabel` leads from {new!r} back to it")
            passed.add(new)
            new = steps[new]
        steps.update(dict.fromkeys(passed, new))
    return steps


def _class_name(key: str, value: object) -> str:
    try:
        return as_label(value)
    except BadEvent as error:
        raise ValueError(f"in `{key}`: {error}") from None
