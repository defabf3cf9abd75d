"""Protobuf descriptors from a registry's schemas, which are `.proto` text or base64 descriptors."""

import re
import subprocess
import sys
from base64 import b64decode
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError

from stream_nb.serde.registry.client import Schema

import_module("grpc_tools")  # Its absence is a missing extra, and not a fault in a schema.

_MAIN = "stream_nb_event.proto"
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]+")
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")

# Serializers never register these files, or Google's, since every registry has them built in.
_GOOGLE = re.compile(r"google/(protobuf|type)/\w+\.proto")
_CONFLUENT = {
    "confluent/type/decimal.proto": """
        syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/meta.proto": """
        syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
}


def file_descriptor(schema: Schema, imports: Mapping[str, Schema]) -> Any:
    """Build a schema in a pool of its own, so that its versions never clash."""
    texts = _CONFLUENT | {name: each.schema for name, each in imports.items()}
    files = _Files(texts | {_MAIN: schema.schema})
    pool = descriptor_pool.DescriptorPool()
    try:
        files.load(_MAIN)
        for file in files.loaded.values():
            pool.Add(file)
    except (DecodeError, TypeError, ImportError) as error:
        raise ValueError(f"it is not valid Protobuf: {error}") from None
    return pool.FindFileByName(_MAIN)


class _Files:
    def __init__(self, texts: dict[str, str]) -> None:
        self._texts = texts
        self.loaded: dict[str, Any] = {}  # Each comes after those that it imports.

    def load(self, name: str) -> None:
        """A file that is unknown is left for the compiler or the pool to report."""
        text = self._texts.pop(name, None)
        if name in self.loaded or (text is None and not _GOOGLE.fullmatch(name)):
            return
        if text is None or _BASE64.fullmatch(text):
            serialized = b64decode(text) if text else _built_in(name)
            file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
            for imported in file.dependency:
                self.load(imported)
        else:
            for imported in _IMPORT.findall(text):
                self.load(imported)
            file = self._compile(text)
        file.name = name
        self.loaded[name] = file

    def _compile(self, text: str) -> Any:
        """Run protoc apart, since it reports on standard error."""
        imported = descriptor_pb2.FileDescriptorSet(file=self.loaded.values())
        with TemporaryDirectory() as folder:
            Path(folder, _MAIN).write_text(text, encoding="utf-8")
            Path(folder, "in").write_bytes(imported.SerializeToString())
            options = f"-I{folder}", f"--descriptor_set_in={folder}/in", f"-o{folder}/out"
            protoc = sys.executable, "-m", "grpc_tools.protoc"
            run = subprocess.run([*protoc, *options, _MAIN], capture_output=True, text=True)
            if run.returncode:
                raise ValueError(f"it is not valid Protobuf: {' '.join(run.stderr.split())[:500]}")
            compiled = Path(folder, "out").read_bytes()
        return descriptor_pb2.FileDescriptorSet.FromString(compiled).file[0]


def _built_in(name: str) -> bytes:
    module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
    return bytes(module.DESCRIPTOR.serialized_pb)
