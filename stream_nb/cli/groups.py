"""Groups of options that several commands share, and receive as one object."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple


class Group(NamedTuple):
    """Marks a command's parameter as `Annotated[T, Group(build)]`, where `build` returns a `T`.

    The command line offers `build`'s parameters in its place.
    """

    build: Callable[..., Any]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command with a signature that Typer can read."""
    offered: list[inspect.Parameter] = []
    groups: dict[str, Group] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        match getattr(parameter.annotation, "__metadata__", ()):
            case [Group() as group]:
                groups[name] = group
                offered += inspect.signature(group.build).parameters.values()
            case _:
                offered.append(parameter)

    @wraps(command)
    def run(**given: Any) -> None:
        for name, (build,) in groups.items():
            given[name] = build(
                **{key: given.pop(key) for key in inspect.signature(build).parameters}
            )
        command(**given)

    by_keyword = [each.replace(kind=each.KEYWORD_ONLY) for each in offered]
    run.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in offered}
    return run
