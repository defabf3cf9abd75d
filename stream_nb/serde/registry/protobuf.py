"""Protobuf messages as maps, under the field names of their `.proto` file.

A plain proto3 field that is zero or empty has that value. A field that tracks presence (`optional`,
a message, a member of a `oneof`) is null when it is not set.
"""

from collections.abc import Callable, Mapping
from functools import cache
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from stream_nb.errors import BadEvent, Reason
from stream_nb.serde.formats.values import plain, scaled
from stream_nb.serde.registry.client import Schema
from stream_nb.serde.registry.descriptors import file_descriptor
from stream_nb.serde.registry.readers import Reader

Convert = Callable[[Any], Any]

_LONGEST_INDEX = 28  # bits
_WRAPPERS = "Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"
_ONE_MEMBER = {
    **{f"google.protobuf.{kind}Value": "value" for kind in _WRAPPERS},
    "google.protobuf.Struct": "fields",
    "google.protobuf.ListValue": "values",
}


def reader(schema: Schema, imports: Mapping[str, Schema]) -> Reader:
    file = file_descriptor(schema, imports)

    @cache
    def message_at(path: tuple[int, ...]) -> tuple[Callable[[bytes], Any], Convert]:
        descriptor = list(file.message_types_by_name.values())[path[0]]
        for index in path[1:]:
            descriptor = _nested(descriptor, index)
        return GetMessageClass(descriptor).FromString, _converter(descriptor)

    def read(indexes: bytes, payload: bytes) -> Any:
        try:
            path, end = _path(indexes or payload)
            parse, convert = message_at(path)
            return convert(parse(payload if indexes else payload[end:]))
        except (IndexError, DecodeError):
            problem = "the event does not fit its Protobuf schema"
            raise BadEvent(Reason.UNDECODABLE, problem) from None

    return read


def _path(data: bytes) -> tuple[tuple[int, ...], int]:
    """Read which of the file's messages this is: a count and then indexes, as zigzag varints."""
    if data[0] == 0:
        return (0,), 1
    numbers: list[int] = []
    number = shift = 0
    for place, byte in enumerate(data[:100]):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if shift > _LONGEST_INDEX:
            break
        if byte < 0x80:
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]), place + 1
    raise IndexError


def _nested(descriptor: Any, index: int) -> Any:
    """Java's serializer does not count the types made up for maps, and Python's does."""
    declared = [each for each in descriptor.nested_types if not each.GetOptions().map_entry]
    return declared[index] if index < len(declared) else descriptor.nested_types[index]


@cache
def _converter(descriptor: Any) -> Convert:
    name = descriptor.full_name
    if name in ("google.protobuf.Timestamp", "google.protobuf.Duration"):
        return lambda time: time.seconds + time.nanos / 1e9
    if name == "confluent.type.Decimal" or descriptor.name == "VariableScaleDecimal":
        return lambda decimal: scaled(decimal.value, decimal.scale)
    as_map = _map_converter(descriptor)
    if name == "google.protobuf.Value":
        return lambda value: as_map(value).get(value.WhichOneof("kind"))
    if member := _ONE_MEMBER.get(name):
        return lambda wrapper: as_map(wrapper)[member]
    return as_map


def _map_converter(descriptor: Any) -> Convert:
    """Fetch every field in one call, and then mend only those that need it."""
    names = [field.name for field in descriptor.fields]
    fetch = attrgetter(*names, "DESCRIPTOR", "DESCRIPTOR")  # Two names or more give a tuple.
    mended = [
        (field.name, field.has_presence and not field.has_default_value, convert)
        for field in descriptor.fields
        if (convert := _field_converter(field)) or field.has_presence
    ]

    def as_map(message: Any) -> dict[str, Any]:
        event = dict(zip(names, fetch(message), strict=False))
        for name, may_be_unset, convert in mended:
            if may_be_unset and not message.HasField(name):
                event[name] = None
            elif convert:
                event[name] = convert(event[name])
        return event

    return as_map


def _field_converter(field: Any) -> Convert | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        entry = _value_converter(field.message_type.fields_by_name["value"])
        return lambda map: {str(k): entry(v) if entry else v for k, v in map.items()}
    convert = _value_converter(field)
    if field.is_repeated:
        return (lambda items: list(map(convert, items))) if convert else list
    return convert


def _value_converter(field: Any) -> Convert | None:
    if message := field.message_type:
        return lambda value: _converter(message)(value)  # Late, as a message may hold itself.
    if enum := field.enum_type:
        names = {value.number: value.name for value in reversed(enum.values)}
        if enum.full_name == "google.protobuf.NullValue":
            return lambda _: None
        return lambda number: names.get(number, number)
    return plain if field.type == field.TYPE_BYTES else None
