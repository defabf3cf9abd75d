from contextlib import closing

import pytest

from stream_nb import StreamNBError
from stream_nb.transport.kafka import Kafka
from tests.cli.running import EVENTS, lines, run, written


@pytest.fixture
def where(kafka, name):
    return ["--kafka", kafka, "--topic", name]


@pytest.mark.parametrize(("format", "first_byte"), [("json", b"{"), ("msgpack", b"\x83")])
def test_rows_arrive_keyed_by_id(tmp_path, kafka, name, where, format, first_byte):
    path = tmp_path / "labels.csv"
    path.write_text("ID;Text;Label\n7;£5 prize;spam\n8;at noon;ham\n")
    assert lines("feed", path, "--format", format, "--json", *where)[0]["events"] == 2

    with closing(Kafka(kafka)) as brokers:
        records = [(record.key, record.value[:1]) for record in brokers.read(name)]
    assert records == [(b"7", first_byte), (b"8", first_byte)]
    assert lines("read", "--limit", 1, *where) == [{"id": "7", "text": "£5 prize", "label": "spam"}]


def test_unlabelled_leaves_out_even_a_nested_label(tmp_path, where):
    path = written(tmp_path / "f", [{"text": "hi", "about": {"team": "sales", "plan": "free"}}])
    run("feed", path, "--unlabelled", "--label", "about.team", *where)

    assert lines("read", *where) == [{"text": "hi", "about": {"plan": "free"}}]


def test_a_bad_row_is_reported_and_the_others_are_sent(tmp_path, where):
    path = written(tmp_path / "f", [EVENTS[0], ["not an object"], EVENTS[1]])

    assert "line 2" in run("feed", path, *where).stderr
    assert lines("read", *where) == EVENTS[:2]


def test_reading_a_missing_topic_is_an_error(where):
    with pytest.raises(StreamNBError, match="there is no topic"):
        run("read", *where)
