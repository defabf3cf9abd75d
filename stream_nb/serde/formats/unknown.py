"""Name the format of a value that we cannot read, and say what would read it."""

import re

from stream_nb.errors import BadEvent, Reason

_NOT_OURS = "the event is not a JSON object or a msgpack map"
_UNCOMPRESSED = "have the producer use Kafka's own compression instead"
_ONE_EACH = "send one event in each record"
_KNOWN = [
    (rb"Obj\x01", f"an Avro container file; {_ONE_EACH}, through a schema registry"),
    (rb"\xc3\x01", "Avro in its single-object encoding; only Confluent's framing is read"),
    (rb"\x03[\x00\x05].{16}", "framed for the AWS Glue registry; only Confluent's framing is read"),
    (rb"\x1f\x8b", f"compressed with gzip; {_UNCOMPRESSED}"),
    (rb"\x78[\x01\x9c\xda]", f"compressed with zlib; {_UNCOMPRESSED}"),
    (rb"\x28\xb5\x2f\xfd", f"compressed with zstd; {_UNCOMPRESSED}"),
    (rb"\x04\x22\x4d\x18", f"compressed with lz4; {_UNCOMPRESSED}"),
    (rb"\x82SNAPPY|\xff\x06\x00\x00sNaPpY", f"compressed with snappy; {_UNCOMPRESSED}"),
    (rb"PAR1", f"a Parquet file; {_ONE_EACH}"),
    (rb"\xac\xed\x00\x05", "a serialized Java object"),
    (rb"\x80[\x02-\x05].*\.\Z", "a Python pickle"),
    (rb"\xff\xfe|\xfe\xff|\{\x00|\x00\{\x00", "UTF-16; JSON must be UTF-8"),
    (rb"(\xef\xbb\xbf)?\s*<[?!a-zA-Z]", "XML or HTML, which a worker reads with `--input text`"),
    (rb"\s*\[\s*[{\"\d\]]", f"a JSON array; {_ONE_EACH}"),
    (rb'\s*"\{\\"', "JSON that was encoded twice, as a string"),
    (
        rb"(?!(\xef\xbb\xbf)?\s*\{|[\x80-\xbf\xde\xdf])[^\x00-\x08\x0e-\x1f]+\Z",
        "plain text, which a worker reads with `--input text`",
    ),
]
_PATTERNS = [(re.compile(pattern, re.DOTALL), name) for pattern, name in _KNOWN]


def recognised(value: bytes) -> BadEvent | None:
    for pattern, name in _PATTERNS:
        if pattern.match(value):
            return BadEvent(Reason.UNDECODABLE, f"{_NOT_OURS}: it is {name}")
    return None


def unrecognised() -> BadEvent:
    return BadEvent(
        Reason.UNDECODABLE,
        f"{_NOT_OURS}; Avro and Protobuf are read only with a schema registry's id",
    )
