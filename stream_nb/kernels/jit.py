"""Mark functions for compilation. Numba takes half a second to import, so it waits for a call."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")

_helpers: list[Callable[..., Any]] = []  # those that Numba has not been told of yet


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls, with bounds checks, and keep the result on disk."""
    compiled: Any = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            from stream_nb.kernels import compiler

            compiled = compiler.dispatcher(function, _helpers)
        try:
            return compiled(*arguments)
        except OSError as error:  # It was compiled, but has not run: only saving it failed.
            log.debug("cannot keep the compiled %s: %s", function.__name__, error)
            return compiled(*arguments)

    return call  # type: ignore[return-value]


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Let kernels call a function, which is compiled into each of them. Python can call it too.

    It may make arrays only if its annotation says that it returns some.
    """
    _helpers.append(function)
    return function


def vectorised(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a helper whose sums may be taken in any order, and so several terms at a time."""
    vars(function)["fastmath"] = {"reassoc", "contract"}
    return helper(function)
