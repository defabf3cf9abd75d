import gzip
import json

import msgpack
import pytest

from stream_nb import limits
from stream_nb.errors import StreamNBError
from stream_nb.serde import Decoder, Encoder, Input, original
from stream_nb.spec import Spec
from tests.cli.running import EVENTS, lines, run, written
from tests.serde.records import ROW, TICKETS, decoded, record


def test_a_batch_gives_each_record_its_own_result():
    results = decoded(
        Decoder(),
        record(ROW),
        record(msgpack.packb(ROW)),
        record(b"\0\0\0\0\x07" + json.dumps(ROW).encode()),
        record(b"\0\0\0\0\x07\x0cRefund"),
        record(gzip.compress(b"{}")),
        record(None),
        record(ROW, b"k" * (limits.KEY_BYTES + 1)),
        record(b"{}".ljust(limits.EVENT_BYTES + 1)),
    )
    assert results[:3] == [ROW] * 3
    causes = "(schema 7); pass --schema-registry", "gzip", "empty", "the key is over", "the limit"
    for cause, problem in zip(causes, results[3:], strict=True):
        assert cause in problem


@pytest.mark.parametrize(
    "large",
    [
        record(ROW, b"k" * 16_001),
        record({"a": "a" * 1_000_000}),
        record(b'{"a":%s}' % (b"[" * 64 + b"]" * 64)),
    ],
)
def test_the_limits_hold_in_a_batch_of_plain_json(large):
    assert [type(each) for each in decoded(Decoder(), record(ROW), large)] == [dict, str]


def test_a_bare_text_goes_to_the_text_field_or_where_it_is_mapped():
    decoder = Decoder(map=["subject=@value", "label=@header.queue", "id=@key"], input=Input.TEXT)
    assert decoded(decoder, record(b'{"not": "json"}', b"t-1", queue=b"bugs"), spec=TICKETS) == [
        {"subject": '{"not": "json"}', "queue": "bugs", "id": "t-1"}
    ]
    spec = Spec.parse({"fields": {"amount": "number", "body": "text"}})
    assert decoded(Decoder(input=Input.TEXT), record(b"caf\xe9"), spec=spec) == [
        {"body": "caf\ufffd"}
    ]


def test_a_map_reads_the_source_and_leaves_it_as_it_was():
    source = {"subject": "a", "body": "b", "meta": {"queue": "bugs"}, "queue": "stale"}
    decoder = Decoder(map=["subject=body", "body=subject", "queue=meta.queue", "id=@key.ticket"])
    event, bare = decoded(
        decoder, record(source, {"shop": 1, "ticket": 7}), record({"queue": "x"}), spec=TICKETS
    )
    assert event == source | {"subject": "b", "body": "a", "queue": "bugs", "id": 7}
    assert bare == {"queue": None}
    attached = Encoder().attach("out", record(source), event, "nb", {"label": "bugs"})
    assert json.loads(attached) == original(event) | {"nb": {"label": "bugs"}}
    assert original(event) == source


@pytest.mark.parametrize(
    ("key", "id"),
    [
        (b"t-1", "t-1"),
        (b'"t-1"', "t-1"),
        (b"{t-1}", "{t-1}"),
        ({"ticket": 7}, 7),
        ({"schema": {"type": "int32"}, "payload": 7}, 7),
        ({"shop": 1, "ticket": 7}, '["1","7"]'),
        ((7).to_bytes(8), "0000000000000007"),
        (b"\xff\xfe", "fffe"),
    ],
)
def test_a_key_is_an_id_however_it_is_written(key, id):
    assert decoded(Decoder(map=["id=@key"]), record({}, key)) == [{"id": id}]


@pytest.mark.parametrize(
    ("map", "cause"),
    [(["body"], "NAME=PATH"), (["bodyy=b"], "reads only 'queue'"), (["id=a", "id=b"], "two paths")],
)
def test_a_mistake_in_a_map_stops_at_once(map, cause):
    with pytest.raises(StreamNBError, match=cause):
        Decoder(map=map).names(TICKETS)


def test_one_model_learns_from_one_shape_of_file_and_predicts_another(tmp_path):
    wrapped = [
        {"schema": None, "payload": {"m": {"b": e["text"]}, "y": e["label"]}} for e in EVENTS
    ]
    store = "--store", tmp_path / "model.snb"
    source = "--envelope", "connect", "--map", "text=m.b", "--map", "label=y"
    [summary] = lines("train", written(tmp_path / "a.jsonl", wrapped), *store, *source, "--json")
    assert summary["classes"] == {"spam": 3, "ham": 3}

    (table := tmp_path / "b.csv").write_text("Ref,Message Body\nr-1,free prize\n")
    mapped = "--map", "text=message body", "--map", "id=Ref"
    assert run("predict", "--file", table, *store, *mapped).stdout.startswith("r-1\tspam")


def test_nan_in_a_field_that_is_not_read_costs_no_event(tmp_path):
    (file := tmp_path / "nan.jsonl").write_bytes(
        b'{"text":"great crew","label":"pos","note":NaN}\n'
        b'{"text":"awful seat \\ud83d","label":"neg","note":1e999}\n'
    )
    [summary] = lines("train", file, "--store", tmp_path / "model.snb", "--json")
    assert summary["classes"] == {"pos": 1, "neg": 1}


def test_a_decoder_gives_the_same_records_the_same_results_whatever_came_before():
    decoder, key = Decoder("debezium"), {"ticket": 7}
    delete, tombstone = record({"op": "d", "before": ROW}, key), record(None, key)
    first = decoded(decoder, tombstone, spec=TICKETS, labelled=True)
    decoded(decoder, delete, spec=TICKETS, labelled=True)
    assert decoded(decoder, tombstone, spec=TICKETS, labelled=True) == first != [None]


def test_a_dead_letter_keeps_a_header_named_like_a_credential_only_if_it_is_mapped():
    refused = record(ROW, token_id=b"1", x_auth=b"2", tenant=b"3")
    kept = Decoder(map=["id=@header.token_id"]).redacted(refused).headers
    assert [name for name, _ in kept] == ["token_id", "tenant"]
