"""Write and read values with Confluent's own serializers."""

import json
import sys
from importlib import import_module

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

# The newest default asks for an API that only Confluent's own registry has.
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def client(url):
    return SchemaRegistryClient.new_client({"url": url})


def context(topic):
    return SerializationContext(topic, MessageField.VALUE, [])


def avro_record(name, **fields):
    listed = [
        {"name": field, "type": kind} | ({"default": None} if isinstance(kind, list) else {})
        for field, kind in fields.items()
    ]
    return {"type": "record", "name": name, "fields": listed}


def avro(registry, topic, names, **settings):
    """Each of these gives a function that writes an event whose fields are optional strings."""
    schema = avro_record("Event", **{name: ["null", "string"] for name in names})
    write = AvroSerializer(registry, json.dumps(schema), conf=BY_TOPIC | settings)
    return lambda event, about=None: write(event, about or context(topic))


def json_schema(registry, topic, names, **settings):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Event",
        "type": "object",
        "properties": {name: {"type": "string"} for name in names},
    }
    write = JSONSerializer(json.dumps(schema), registry, conf=BY_TOPIC | settings)
    return lambda event, about=None: write(event, about or context(topic))


def protobuf(registry, topic, names, **settings):
    """The event is the second message of its file, so that its index is not the usual 0."""
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto3")
    file.message_type.add(name="Other")
    message = file.message_type.add(name="Event")
    for number, name in enumerate(names, start=1):
        message.field.add(name=name, number=number, type="TYPE_STRING", label="LABEL_OPTIONAL")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
    write = ProtobufSerializer(kind, registry, BY_TOPIC | settings)
    return lambda event, about=None: write(kind(**event), about or context(topic))


def compiled(directory, files, message):
    """Compile `.proto` files as a producer would, and give a function that makes a message."""
    from grpc_tools import protoc

    for name, text in files.items():
        (directory / name).write_text(text)
    paths = directory, protoc._get_resource_file_name("grpc_tools", "_proto")
    options = [*(f"-I{path}" for path in paths), f"--python_out={directory}"]
    assert protoc.main(["protoc", *options, *files]) == 0
    sys.path.insert(0, str(directory))
    try:
        kind = import_module(next(iter(files)).replace(".proto", "_pb2"))
    finally:
        sys.path.remove(str(directory))
    for part in message.split("."):
        kind = getattr(kind, part)
    return kind, lambda values: json_format.ParseDict(values, kind())


def read_avro(registry, topic, value):
    return AvroDeserializer(registry, conf=BY_TOPIC)(value, context(topic))
