"""msgpack maps, with the binary text, integer keys and timestamps that other languages write."""

from typing import Any

import msgpack
import msgspec

from stream_nb.errors import BadEvent, Reason
from stream_nb.serde.formats.values import SCALARS, plain, too_deep

STARTS = bytes([*range(0x80, 0x90), 0xDE, 0xDF])  # fixmap, map 16, map 32

_scan = msgspec.msgpack.Decoder(msgspec.Raw).decode


def decode(value: bytes) -> dict[str, Any]:
    """A timestamp becomes seconds since 1970, and any other extension its bytes."""
    try:
        _scan(value)  # Finds false lengths before `unpackb` sets memory aside for them.
        event: dict[str, Any] = msgpack.unpackb(
            value,
            strict_map_key=False,
            use_list=False,
            unicode_errors="replace",
            timestamp=1,
            ext_hook=lambda _code, data: data,
        )
    except (RecursionError, msgpack.StackError):
        raise too_deep() from None
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise BadEvent(Reason.UNDECODABLE, f"the event is not valid msgpack: {error}") from None
    if not (SCALARS.issuperset(map(type, event.values())) and {str}.issuperset(map(type, event))):
        event = plain(event)
    return event


def encode(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, default=_builtin)
    return packed


def _builtin(value: object) -> object:
    """An integer comes here only if it needs more than 64 bits, and is written as its digits."""
    if isinstance(value, int):
        return str(value)
    return msgspec.to_builtins(value, builtin_types=[bytes])
