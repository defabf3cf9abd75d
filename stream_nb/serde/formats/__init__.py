"""The formats that need no schema. Each is a module with `STARTS`, `decode` and `encode`."""

from stream_nb.serde.formats import json, msgpack

FORMATS = {"json": json, "msgpack": msgpack}
