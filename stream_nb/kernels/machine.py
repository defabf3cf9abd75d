"""Four things that a processor does in one instruction. `intrinsics` tells Numba how."""

import numpy as np
from numpy.typing import NDArray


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
