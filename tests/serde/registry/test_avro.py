"""Avro events and predictions, mostly through Confluent's serializers and a real registry."""

import json
import math
from datetime import UTC, datetime
from decimal import Decimal

import httpx
import msgspec
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer

from stream_nb import Classifier
from stream_nb.errors import StreamNBError
from stream_nb.model.events import EventReader
from stream_nb.serde import Encoder, Format
from stream_nb.serde.registry import Registry
from stream_nb.serde.registry.avro import prediction_schema
from tests.model.helpers import learned
from tests.model.tagged import tagged
from tests.serde import confluent
from tests.serde.confluent import BY_TOPIC, avro_record, context
from tests.serde.records import decoded, framed, record


@pytest.fixture
def prediction():
    classifier = Classifier()
    classifier.learn_many(["free prize", "see you"], ["spam", "ham"])
    [prediction] = classifier.predictions(["a free prize"])
    prediction.explanation = classifier.explain("a free prize")
    return prediction


def test_avro_with_references_and_logical_types(registry, decoder, name):
    party = json.dumps(avro_record("shop.Party", nick="string"))
    registry.register_schema(f"{name}-party", Schema(party, "AVRO"))
    order = avro_record(
        "shop.Order",
        buyer="shop.Party",
        seller=["null", "shop.Party"],
        amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        at={"type": "long", "logicalType": "timestamp-millis"},
        never={"type": "long", "logicalType": "timestamp-millis"},
        body="bytes",
    )
    schema = Schema(json.dumps(order), "AVRO", [SchemaReference("shop.Party", f"{name}-party", 1)])
    event = {"buyer": {"nick": "Ann"}, "seller": None, "never": 2**62}
    at = datetime.fromtimestamp(1_700_000_000, UTC)
    value = AvroSerializer(registry, schema, conf=BY_TOPIC)(
        event | {"amount": Decimal("-12.50"), "at": at, "body": "café".encode()}, context(name)
    )
    assert decoded(decoder, record(value), record(value[:-1]), record(value + b"x")) == [
        event | {"amount": -12.5, "at": 1_700_000_000_000, "body": "café"},
        *["the event does not fit its Avro schema"] * 2,
    ]


def test_a_schema_may_be_a_union_of_references(with_schemas):
    kinds = {"n.A": avro_record("n.A", text="string"), "n.B": avro_record("n.B", n="long")}
    referred = {name: json.dumps(kind) for name, kind in kinds.items()}
    a, b = record(framed(1, b"\0\x04hi")), record(framed(1, b"\x02\x0e"))
    union = with_schemas("AVRO", '["n.A", "n.B"]', **referred)
    assert decoded(union, a, b) == [{"text": "hi"}, {"n": 7}]
    alone = with_schemas("AVRO", '"n.B"', **referred)
    assert decoded(alone, record(framed(1, b"\x0e"))) == [{"n": 7}]


@pytest.mark.parametrize("kind", [{"type": "bytes"}, {"type": "fixed", "name": "F", "size": 4096}])
def test_a_decimal_too_long_for_a_number_is_missing_and_is_never_converted(with_schemas, kind):
    """Converting takes quadratic time."""
    decimal = kind | {"logicalType": "decimal", "precision": 9, "scale": 1}
    decoder = with_schemas("AVRO", json.dumps(avro_record("Sale", amount=decimal)))
    length = b"\x80\x40" if kind["type"] == "bytes" else b""
    huge, padded = b"\x7f" * 4096, b"\xff" * 4095 + b"\xf1"
    first, second = decoded(decoder, *(record(framed(1, length + each)) for each in (huge, padded)))
    assert math.isnan(first["amount"])
    assert second["amount"] == -1.5


def test_records_that_double_from_no_bytes_are_refused_at_once(with_schemas):
    schema = avro_record("R0", a="null")
    for n in range(60):
        schema = avro_record(f"R{n + 1}", a=schema, b=f"R{n}")
    [refused] = decoded(with_schemas("AVRO", json.dumps(schema)), record(framed(1, b"")))
    assert "values from no bytes" in refused


def test_only_a_scoped_prediction_has_a_scope_in_avro(apicurio, registry, name, prediction):
    encoder = Encoder(Format.AVRO, Registry(apicurio.url))
    assert "scope" not in confluent.read_avro(registry, name, encoder.encode(name, prediction))
    prediction.scope = "acme"
    assert confluent.read_avro(registry, name, encoder.encode(name, prediction))["scope"] == "acme"
    value = encoder.attach(f"{name}.b", record(b"{}"), {}, "nb", prediction)
    assert confluent.read_avro(registry, f"{name}.b", value)["nb"]["scope"] == "acme"


def test_confluent_reads_a_prediction_written_as_avro(apicurio, registry, name, prediction):
    longest = prediction_schema(("labels", "scope"))
    assert {field["name"] for field in longest["fields"]} >= set(prediction.__struct_fields__)
    value = Encoder(Format.AVRO, Registry(apicurio.url)).encode(name, prediction)
    read = confluent.read_avro(registry, name, value)
    assert read == dict.fromkeys(read) | msgspec.to_builtins(prediction)
    assert Encoder(Format.AVRO, Registry(apicurio.url)).encode(name, prediction) == value
    assert registry.get_versions(f"{name}-value") == [1]


def test_tags_are_written_and_attached_under_a_longer_schema(apicurio, registry, name):
    predictor = learned(tagged(100), multilabel=True).predictor()
    event = {"text": "bil1 bil2 bil3 log1 log2 log3"}
    [made] = predictor.predict([EventReader(predictor.spec).event(event)], explain=True)
    assert len(made.labels) == 2
    encoder = Encoder(Format.AVRO, Registry(apicurio.url))
    read = confluent.read_avro(registry, name, encoder.encode(name, made))
    assert read == dict.fromkeys(read) | msgspec.to_builtins(made)
    source = record(confluent.avro(registry, f"{name}.in", ["text"])(event))
    attached = encoder.attach(f"{name}.a", source, event, "nb", made)
    assert confluent.read_avro(registry, f"{name}.a", attached)["nb"] == read


def test_a_prediction_is_attached_to_an_avro_event_or_beside_any_other(
    apicurio, registry, name, prediction
):
    encoder, event = Encoder(Format.AVRO, Registry(apicurio.url)), {"text": "a free prize"}
    source = record(confluent.avro(registry, name, ["text"])(event))
    once = encoder.attach(f"{name}.a", source, event, "nb", prediction)
    twice = encoder.attach(f"{name}.b", record(once), event, "other", prediction)
    read = confluent.read_avro(registry, f"{name}.b", twice)
    assert (read["text"], read["nb"]["label"], read["other"]) == (event["text"], "spam", read["nb"])

    beside = encoder.attach(f"{name}.c", record(event), event, "nb", prediction)
    assert confluent.read_avro(registry, f"{name}.c", beside) == {
        "event": '{"text":"a free prize"}',
        "nb": read["nb"],
    }
    for key, cause in [("text", "has a field 'text'"), ("a-b", "no Avro name")]:
        with pytest.raises(StreamNBError, match=cause):
            encoder.attach(name, source, event, key, prediction)


def test_a_subject_that_refuses_an_older_schema_has_its_cure_named(
    apicurio, registry, name, prediction
):
    def attach(**event):
        schema = json.dumps(avro_record("Event", **dict.fromkeys(event, "string")))
        value = AvroSerializer(registry, schema, conf=BY_TOPIC)(event, context(name))
        encoder = Encoder(Format.AVRO, Registry(apicurio.url))
        attached = encoder.attach(f"{name}.out", record(value), event, "nb", prediction)
        return confluent.read_avro(registry, f"{name}.out", attached)

    def allow(level):
        url = f"{apicurio.url}/config/{name}.out-value"
        httpx.put(url, json={"compatibility": level}, trust_env=False).raise_for_status()

    attach(text="the second version, which dropped a field")
    allow("BACKWARD")  # Confluent's default
    with pytest.raises(StreamNBError, match=f"{name}.out-value.*compatibility to NONE") as raised:
        attach(text="the first", lot="7")
    assert "{" not in str(raised.value)
    allow("NONE")
    assert attach(text="the first", lot="7")["lot"] == "7"
