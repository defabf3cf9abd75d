"""Groups of options that several commands share, and receive as one object."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Group(NamedTuple):
    """Marks a command's parameter as `Annotated[T, Group(build)]`, where `build` returns a `T`.

    The command line offers `build`'s parameters in its place. Those may be groups too.
    """

    build: Callable[..., Any]


def with_groups(command: Callable[..., T]) -> Callable[..., T]:
    """Give the command with a signature that Typer can read."""
    offered: list[inspect.Parameter] = []
    builders: dict[str, Callable[..., Any]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        match getattr(parameter.annotation, "__metadata__", ()):
            case [Group(build)]:
                builders[name] = with_groups(build)
                offered += inspect.signature(builders[name]).parameters.values()
            case _:
                offered.append(parameter)

    @wraps(command, updated=())
    def run(**given: Any) -> T:
        for name, build in builders.items():
            keys = inspect.signature(build).parameters
            given[name] = build(**{key: given.pop(key) for key in keys})
        return command(**given)

    by_keyword = [each.replace(kind=each.KEYWORD_ONLY) for each in offered]
    run.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in offered}
    return run
