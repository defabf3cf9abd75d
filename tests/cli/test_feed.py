from contextlib import closing
from unittest.mock import Mock

import pytest

from stream_nb import StreamNBError
from stream_nb.cli import options
from stream_nb.errors import Unavailable
from stream_nb.transport.kafka import Kafka
from tests.cli.running import EVENTS, lines, run, written


@pytest.fixture
def where(kafka, name):
    return ["--kafka", kafka, "--topic", name]


@pytest.mark.parametrize(("format", "first_byte"), [("json", b"{"), ("msgpack", b"\x83")])
def test_rows_arrive_keyed_by_id(tmp_path, kafka, name, where, format, first_byte):
    path = tmp_path / "labels.csv"
    path.write_text("ID;Text;Label\n7;£5 prize;spam\n8;at noon;ham\n")
    assert run("feed", path, "--format", format, *where).stdout == f"Sent 2 events to {name}.\n"

    with closing(Kafka(kafka)) as brokers:
        records = [(record.key, record.value[:1]) for record in brokers.read(name)]
    assert records == [(b"7", first_byte), (b"8", first_byte)]
    assert lines("read", "--limit", 1, *where) == [{"id": "7", "text": "£5 prize", "label": "spam"}]


def test_unlabelled_leaves_out_even_a_nested_label(tmp_path, where):
    path = written(tmp_path / "f", [{"text": "hi", "about": {"team": "sales", "plan": "free"}}])
    run("feed", path, "--unlabelled", "--label", "about.team", *where)

    assert lines("read", *where) == [{"text": "hi", "about": {"plan": "free"}}]


def test_a_named_model_says_where_the_label_is(tmp_path, redis_url, name, where):
    path = written(tmp_path / "f", [{"text": "hi", "team": "sales"}])
    model = ["--store", redis_url, "--model", name]
    assert (
        "No row had the label 'label'" in run("feed", path, "--unlabelled", *model, *where).stderr
    )
    run("train", path, "--label", "team", *model)
    assert "No row" not in run("feed", path, "--unlabelled", *model, *where).stderr

    assert lines("read", *where) == [{"text": "hi", "team": "sales"}, {"text": "hi"}]


def test_the_store_is_optional_and_only_asked_when_named(tmp_path, where, monkeypatch):
    monkeypatch.setattr(options, "open_store", opening := Mock(side_effect=Unavailable("away")))
    path = written(tmp_path / "f", EVENTS[:1])
    run("feed", path, *where)
    opening.assert_not_called()

    again = run("feed", path, "--again", "--model", "m", *where)
    assert "without the stored spec: away" in again.stderr
    assert lines("read", *where) == EVENTS[:1] * 2


def test_a_bad_row_is_reported_and_the_others_are_sent(tmp_path, where):
    path = written(tmp_path / "f", [EVENTS[0], ["not an object"], EVENTS[1]])

    assert "line 2" in run("feed", path, *where).stderr
    assert lines("read", *where) == EVENTS[:2]


def test_reading_a_missing_topic_is_an_error(where):
    with pytest.raises(StreamNBError, match="there is no topic"):
        run("read", *where)


def test_labels_with_no_id_are_not_fed_twice_by_mistake(tmp_path, where):
    rows = [{"text": f"text {n % 30}", "label": "spam"} for n in range(40)]
    run("feed", written(tmp_path / "f", rows[:20]), *where)
    grown = written(tmp_path / "g", rows[::-1])
    with pytest.raises(StreamNBError, match="already holds 20 of these rows"):
        run("feed", grown, *where)

    run("feed", grown, "--only-new", *where)
    assert sorted(map(str, lines("read", *where))) == sorted(map(str, rows))
    assert lines("feed", grown, "--again", "--json", *where)[0]["events"] == 40
    run("feed", written(tmp_path / "h", [{"text": "other", "label": "spam"}]), *where)
    assert len(lines("read", *where)) == 81


def test_a_file_need_not_have_the_classes_that_a_stored_spec_names(tmp_path, where):
    (spec := tmp_path / "spec.toml").write_text("thresholds = { ham = 0.9 }")
    store = "--store", tmp_path / "model.snb"
    run("train", written(tmp_path / "all", EVENTS), "--spec", spec, *store)
    assert (
        "never seen" not in run("feed", written(tmp_path / "f", EVENTS[:1]), *store, *where).stderr
    )
