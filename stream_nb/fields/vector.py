"""The `vector` field: an embedding, of which only the direction counts."""

import base64
import math
import re
import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numpy as np

from stream_nb import limits
from stream_nb.counts import Table
from stream_nb.counts.table import escaped
from stream_nb.counts.vectors import EVENTS, Vectors, digests_of, quantised
from stream_nb.errors import BadEvent, Reason
from stream_nb.fields.discriminant import Discriminants
from stream_nb.fields.field import Field, Stream
from stream_nb.fields.values import is_blank, kind
from stream_nb.kernels.streams import MISSING, NAME_END, VALUE_END
from stream_nb.variants import Variant

Size = Annotated[int, msgspec.Meta(ge=2, le=limits.VECTOR_SIZE)]

_MISSING, _PRESENT = bytes([MISSING]), EVENTS.encode() + bytes([NAME_END, VALUE_END])
_NUMBERS = msgspec.json.Decoder(list[float])
_BASE64 = re.compile(r"[A-Za-z0-9+/]{11,}={0,2}")


class Vector(Field, tag="vector", frozen=True):
    """A value is read as little-endian 32-bit floats. JSON spells those bytes in base64."""

    size: Size

    evidence = Discriminants

    @property
    def counting(self) -> str:
        return f"vector (size = {self.size})"

    def read(self, value: Any) -> bytes | None:
        if is_blank(value) or not (floats := as_floats(value)):
            return None
        if len(floats) != 4 * self.size:
            found = f"has {len(floats) / 4:g} numbers, and the spec's `size` is {self.size}"
            raise BadEvent(Reason.BAD_FIELD, found)
        numbers = np.frombuffer(floats, "<f4")
        largest = float(np.abs(numbers).max())
        if math.isfinite(largest):
            return floats if largest else None
        if np.isnan(numbers).all():
            return None
        raise BadEvent(Reason.BAD_FIELD, "holds a number that is not finite")

    def tables(self, name: str, variant: Variant) -> list[Table]:
        return [Table(name, f"{escaped(name)}%vector", ("moments",), prunable=False)]

    def streams(self, values: Sequence[Any]) -> Iterable[Stream]:
        return (b"".join([_PRESENT if value else _MISSING for value in values]),)

    @property
    def vector_size(self) -> int:
        return self.size

    def vectors(self, values: Sequence[Any]) -> Vectors:
        blank = bytes(4 * self.size)
        floats = np.frombuffer(b"".join([value or blank for value in values]), "<f4")
        rows = quantised(floats.reshape(len(values), self.size))
        spelled = rows.astype("<i2", copy=False).view(f"V{2 * self.size}").ravel().tolist()
        return Vectors(digests_of(v and s for v, s in zip(values, spelled, strict=True)), rows)


def _parsed(text: str) -> list[float] | bytes:
    """Read a cell as JSON, NumPy or PostgreSQL writes a list, or as base64."""
    with suppress(ValueError):
        return _NUMBERS.decode(text)
    try:
        if _BASE64.fullmatch(text):
            return base64.b64decode(text)
        return list(map(float, text.strip().strip("[](){}").replace(",", " ").split()))
    except ValueError:
        if "..." in text:
            cut = "was cut short with `...` when it was saved; save it with `tolist()`"
            raise BadEvent(Reason.BAD_FIELD, cut) from None
        raise BadEvent(Reason.BAD_FIELD, "is text that is not a list of numbers") from None


def as_floats(value: Any) -> bytes:
    """Read a vector of any size."""
    if isinstance(value, str):
        value = _parsed(value)
    if isinstance(value, bytes):
        return value
    if hasattr(value, "__array__"):  # NumPy's, or a Series or a tensor
        array = np.asarray(value)
        if array.dtype == "<f4" and array.ndim == 1:
            return array.tobytes()
        value = array.tolist()
    if not isinstance(value, list | tuple):
        raise BadEvent(Reason.BAD_FIELD, f"is {kind(value)}, not a list of numbers")
    if len(value) == 1 and isinstance(value[0], list | tuple):  # an encoder's batch of one
        value = value[0]
    try:
        return struct.pack(f"<{len(value)}f", *value)
    except (struct.error, OverflowError):
        raise BadEvent(Reason.BAD_FIELD, "holds something other than 32-bit numbers") from None
