"""What kernels are written with: marks for compilation, and four processor instructions.

A *kernel* is a compiled function that Python calls. A *helper* is compiled into the kernels that
call it. Numba takes half a second to import, so only `compiler` imports it, at the first call.

Kernels name the bytes that they look for, as in `SPACE = ord(" ")` at the top of a module, because
`ord` inside a kernel is slow to compile.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

P = ParamSpec("P")
R = TypeVar("R")

helpers: list[Callable[..., Any]] = []  # those that Numba has not been told of yet


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls, with bounds checks, and keep the result on disk."""
    compiled: Any = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            from stream_nb.kernels import compiler

            compiled = compiler.dispatcher(function)
        return compiled(*arguments)

    return call  # type: ignore[return-value]


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Let kernels call a function, which is compiled into each of them. Python can call it too.

    It may make arrays only if its annotation says that it returns some.
    """
    helpers.append(function)
    return function


def vectorised(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a helper whose sums may be taken in any order, and so several terms at a time."""
    vars(function)["fastmath"] = {"reassoc", "contract"}
    return helper(function)


# In a kernel, `compiler` turns each of the following into one instruction.


def eight_bytes(letters: NDArray[np.uint8], place: int) -> np.uint64:
    """Read `letters[place : place + 8]` as a little-endian number. All eight must exist."""
    return np.uint64(letters[place : place + 8].view("<u8")[0])


def put_eight_bytes(letters: NDArray[np.uint8], place: int, bits: np.uint64) -> None:
    """Write what `eight_bytes` reads."""
    letters[place : place + 8].view("<u8")[0] = bits


def trailing_zeros(bits: np.uint64) -> int:
    """Count the zero bits below the lowest one; 64 if there is none."""
    return (int(bits) & -int(bits)).bit_length() - 1 if bits else 64


def prefetch(array: NDArray[np.generic], place: int) -> None:
    """Start to fetch `array[place]` from memory. It changes nothing, and any place is safe."""
