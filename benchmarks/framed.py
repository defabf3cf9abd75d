"""Events in Avro and Protobuf, framed as Confluent's serializers frame them.

A scorer asks for a schema once, so the registry here is only a folder of two answers.
"""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from itertools import count

import fastavro
from google.protobuf.wrappers_pb2 import StringValue
from msgspec.json import encode

from benchmarks.data import scratch, texts_of

FIELDS = [{"name": name, "type": "string"} for name in ("text", "id")]
AVRO = {"type": "record", "name": "Event", "fields": FIELDS}
PROTO = 'syntax = "proto3"; message Event { string text = 1; string id = 2; }'
SCHEMAS = {1: {"schema": encode(AVRO).decode()}, 2: {"schema": PROTO, "schemaType": "PROTOBUF"}}


def avro(data):
    def start(text):
        fastavro.schemaless_writer(buffer := BytesIO(), "string", text)
        return b"\0\0\0\0\1" + buffer.getvalue()

    return _records(map(start, texts_of(data.test)), lambda id: b"%c%b" % (2 * len(id), id))


def protobuf(data):
    def start(text):  # A `StringValue` has its string as field 1 too.
        return b"\0\0\0\0\2\0" + StringValue(value=text).SerializeToString()

    return _records(map(start, texts_of(data.test)), lambda id: b"\x12%c%b" % (len(id), id))


def _records(starts, ending):
    """Each text is encoded once. Only the id, which is the last field, is new in each record."""
    starts = list(starts)
    for place in count():
        key = b"%d" % place
        yield key, starts[place % len(starts)] + ending(key)


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def registry():
    folder = scratch()
    (folder / "schemas/ids").mkdir(parents=True)
    for id, schema in SCHEMAS.items():
        (folder / f"schemas/ids/{id}").write_bytes(encode(schema))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
