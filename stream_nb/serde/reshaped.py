"""What an envelope or a mapping knows about an event, beyond its values."""

from collections.abc import Mapping
from typing import Any


class Reshaped(dict[str, Any]):
    """An event under the spec's names. The functions below read its attributes from any event."""

    original: dict[str, Any]
    unchanged: tuple[str, ...] = ()
    may_return = False


def original(event: dict[str, Any]) -> dict[str, Any]:
    """Give the event as its source spelled it: out of its envelope, but not mapped."""
    return event.original if isinstance(event, Reshaped) else event


def unchanged(event: Mapping[str, Any]) -> tuple[str, ...]:
    """Name the fields that a table's change leaves out because they are as they were."""
    return event.unchanged if isinstance(event, Reshaped) else ()


def may_return(event: Mapping[str, Any]) -> bool:
    """Tell whether a row with no label may get one from a change that leaves its fields out."""
    return isinstance(event, Reshaped) and event.may_return
