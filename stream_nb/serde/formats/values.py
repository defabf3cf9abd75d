"""Bring what a format's library returns down to the values that JSON has."""

import math
from decimal import Decimal
from typing import Any

from stream_nb import limits
from stream_nb.errors import BadEvent, Reason

SCALARS = frozenset([str, int, float, bool, type(None)])
_DECIMAL_BYTES, _DECIMAL_PLACES = 64, 150  # These keep a decimal within a float's range.


def plain(value: Any, depth: int = 0) -> Any:
    """Give maps with text keys, lists and scalars. Bytes that are not UTF-8 stay bytes."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, dict | list | tuple):
        if depth >= limits.NESTING:
            raise too_deep()
        if isinstance(value, dict):
            match value:  # Debezium's VariableScaleDecimal
                case {"value": bytes(unscaled), "scale": int(scale)} if len(value) == 2:
                    return scaled(unscaled, scale)
            return {_key(key): plain(item, depth + 1) for key, item in value.items()}
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return value


def too_deep() -> BadEvent:
    return BadEvent(Reason.TOO_LARGE, f"the event is nested more than {limits.NESTING} deep")


def _key(key: object) -> str:
    if type(key) is str:
        return key
    return key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)


def scaled(unscaled: bytes, scale: int) -> float:
    """Read a decimal as Kafka Connect writes it: a big-endian integer, and its decimal places."""
    if len(unscaled) > _DECIMAL_BYTES or abs(scale) > _DECIMAL_PLACES:
        return math.nan
    number = int.from_bytes(unscaled, signed=True)
    return float(Decimal(number).scaleb(-scale)) if scale else number
