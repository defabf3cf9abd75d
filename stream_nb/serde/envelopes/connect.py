"""Kafka Connect's JSON converter, which nests a value under `payload`, beside its `schema`."""

from base64 import b64decode
from contextlib import suppress
from typing import Any

from stream_nb.errors import BadEvent, Reason
from stream_nb.serde.formats.values import scaled
from stream_nb.serde.message import Contents, Message

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_MISFITS = AttributeError, LookupError, OverflowError, TypeError, ValueError  # of the schema


def unwrap(message: Message) -> Contents | None:
    if (value := value_of(message)) is None:
        return None
    if not isinstance(value, dict | str):
        raise BadEvent(Reason.UNDECODABLE, "the payload is neither a struct nor a text")
    return Contents(value, {"payload": value})


def value_of(message: Message) -> Any:
    """Give None for a tombstone, which the JSON converter may write as the text `null`."""
    return None if message.is_tombstone or message.raw == b"null" else payload(message.value())


def payload(value: Any) -> Any:
    """Give a key or a value without its wrapper, which Avro and Protobuf do not have."""
    if type(value) is dict and value.keys() == {"schema", "payload"}:
        return _with_decimals(value["payload"], value["schema"])
    return value


def _with_decimals(value: Any, schema: Any) -> Any:
    """Only the schema tells a decimal, in base64, from a text."""
    with suppress(*_MISFITS):
        if type(value) is str and schema.get("name") == _DECIMAL:
            return scaled(b64decode(value), int(schema["parameters"]["scale"]))
        if type(value) is dict:
            for field in schema["fields"]:
                if ("name" in field or "fields" in field) and (name := field["field"]) in value:
                    value[name] = _with_decimals(value[name], field)
    return value
