"""CloudEvents: structured, with all in the value, or binary, with attributes in `ce_` headers."""

from base64 import b64decode
from typing import Any

from stream_nb.errors import BadEvent, Reason
from stream_nb.serde.message import Contents, Message


def unwrap(message: Message) -> Contents | None:
    content_type = (message.header("content-type") or "").lower()
    is_structured = content_type.startswith("application/cloudevents")
    attributes = {
        name.removeprefix("ce_"): message.header(name)
        for name, _ in message.headers
        if name.startswith("ce_")
    }
    if message.is_tombstone:
        return _contents(attributes, {}) if attributes else None
    if content_type.startswith("text/") and message.raw is not None:
        return _contents(attributes, message.raw.decode(errors="replace"))
    value = message.value()
    if isinstance(value, dict) and (is_structured or (not attributes and "specversion" in value)):
        return _contents(value, _data(message, value))
    return _contents(attributes, value)


def _data(message: Message, event: dict[str, Any]) -> Any:
    if (encoded := event.get("data_base64")) is None:
        return {} if event.get("data") is None else event["data"]
    try:
        data = b64decode(encoded)
    except (TypeError, ValueError):
        raise BadEvent(Reason.UNDECODABLE, "the event's data_base64 is not base64") from None
    if str(event.get("datacontenttype")).lower().startswith("text/"):
        return data.decode(errors="replace")
    return message.wire.value(data)


def _contents(attributes: dict[str, Any], data: Any) -> Contents:
    if not isinstance(data, dict | str):
        raise BadEvent(Reason.UNDECODABLE, "the event's data is neither an object nor a text")
    return Contents(data, attributes | {"data": data}, attributes.get("id"))
