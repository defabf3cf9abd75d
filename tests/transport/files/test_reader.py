"""What holds for every format: encodings, compression, and files that cannot be read."""

import gzip
import io
import json
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import limits
from stream_nb.errors import StreamNBError
from stream_nb.transport.files import FileOptions, Row, Wanted, read_rows
from tests.cli.running import FILES

WANTED = Wanted(["label", "text", "id"])
GOOD = b'{"label": "ham", "text": "hi"}\n'
EVENT = {"label": "ham", "text": "hi"}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "data"

    def read(content: bytes, **options) -> list[Row]:
        path.write_bytes(content)
        return list(read_rows(path, WANTED, FileOptions(**options)))

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("start", ["label,text\nham,{}\n", '\n{{"label": "ham", "text": "{}"}}'])
def test_encodings_line_ends_and_gzip(read, start, encoding, ending, pack):
    content = (
        start.format("see you at the café for lunch it’s only £2")
        .replace("\n", ending)
        .encode(encoding)
    )
    (row,) = read(pack(content))
    assert (row.line, row.event["text"]) == (2, "see you at the café for lunch it’s only £2")


@pytest.mark.parametrize("plain_rows", [20, 10_000])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ["win £100", "naïve", "it’s €5", "Grüße", "¿qué, señor?"]),
        ("é", "utf-8"),
        ("\x1b[1mé\x1b[0m", "utf-8"),
    ],
)
def test_one_line_shows_the_encoding_however_late(read, text, encoding, plain_rows):
    content = "label\ttext\n" + "ham\tsee you at noon\n" * plain_rows + f"spam\t{text}\n"
    assert read(content.encode(encoding))[-1].event == {"label": "spam", "text": text}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Привет, как у тебя дела сегодня", "cp1251"),
        ("Zażółć gęślą jaźń, proszę o szybką odpowiedź", "cp1250"),
        ("こんにちは、元気ですか", "cp932"),
        ("我的信用卡丢了，请帮我挂失", "gb18030"),
    ],
)
def test_the_code_pages_of_other_scripts(read, text, encoding):
    content = "label\ttext\n" + f"spam\t{text}\n" * 5
    assert read(content.encode(encoding))[-1].event["text"] == text


def test_a_byte_outside_the_stated_encoding_costs_only_its_row(read):
    content = "label,text\nham,café\n".encode() + b"spam,\xa3\n" + "ham,naïve\n".encode()
    rows = read(content, encoding="utf-8")
    assert [row.event and row.event["text"] for row in rows] == ["café", None, "naïve"]
    assert "encoding" in rows[1].problem


def test_a_stray_byte_does_not_turn_utf_8_into_a_code_page(read):
    good = "ham,Die Größe ändert sich für €5\n".encode() * 20
    *rows, last = read(b"label,text\n" + good + b"ham,caf\xe9 au lait\n")
    assert {row.event["text"] for row in rows} == {"Die Größe ändert sich für €5"}
    assert last.problem


def test_a_byte_order_mark_does_not_hide_a_bad_first_line(read):
    rows = read("\ufeff".encode() + b'{"text": "\xa3"}\n' + GOOD, encoding="utf-8")
    assert [row.event for row in rows] == [None, EVENT]


def test_only_line_ends_end_lines(read):
    text = "a\x0cb\x85c\u2028d"
    assert read(f"label,text\nham,{text}".encode()) == [
        Row(2, EVENT | {"text": text}, from_table=True)
    ]


@pytest.mark.parametrize("content", [b"", b"\n \n", b"\xef\xbb\xbf", b"label,text\n", b",,\n"])
def test_an_empty_file_has_no_rows(read, content):
    assert read(content) == []


def test_json_keys_take_the_wanted_spelling(read):
    rows = read(b'{" Label": 1, "TEXT": {"ID": 2}, "Other": 3}\n{"Label": 1, "label": 2}')
    assert [row.event for row in rows] == [
        {"label": 1, "text": {"ID": 2}, "Other": 3},
        {"Label": 1, "label": 2},
    ]


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"label": "ham', "truncated"),
        (b"# a comment", "not a JSON object"),
        (b'["ham", "hi"]', "not a JSON object"),
        pytest.param(b'{"text": "' + b"x" * limits.EVENT_BYTES + b'"}', "longer", id="long"),
    ],
)
def test_a_bad_json_line_is_reported_in_place(read, bad, cause, position):
    lines = [GOOD, GOOD]
    lines.insert(position, bad + b"\n")
    rows = read(b"".join(lines))
    row = rows.pop(position)
    assert (row.line, row.event) == (position + 1, None)
    assert cause in row.problem
    assert [row.event for row in rows] == [EVENT, EVENT]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(GOOD * 100, mtime=0)[:-12], "gzip data is truncated"),
        (gzip.compress(GOOD, mtime=0)[:-8] + bytes(8), "gzip data is damaged"),
        (b"PK\x03\x04" + bytes(30), "spreadsheet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "spreadsheet"),
        (bytes(range(256)) * 4, "binary"),
        (json.dumps([["ham", "hi"]]).encode(), "JSON array, but not of objects"),
        (json.dumps(["ham", "hi"], indent=2).encode(), "JSON array, but not of objects"),
        ((FILES / "rasa-nlu.yml").read_bytes(), "YAML"),
        (b"# examples\n- text: hi\n  label: ham\n", "YAML"),
        (b"```json\n" + json.dumps([EVENT], indent=2).encode() + b"\n```", "code fence"),
        (b'<?xml version="1.0"?>\n<rows/>', "XML"),
        (b"__label__ham hi, you\n__label__spam win\n", "fastText"),
        (b"% Weather\n\n@RELATION weather\n@data\n1,2,a\n", "ARFF"),
        (b"label,text,Label \nham,a,b\n", "2 columns are named 'label'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(StreamNBError, match=f"cannot read .*data: .*{cause}"):
        read(content)


@pytest.mark.parametrize(("name", "cause"), [("absent.csv", "no such file"), (".", "a directory")])
def test_a_wrong_path_is_refused_with_the_cause(tmp_path, name, cause):
    with pytest.raises(StreamNBError, match=cause):
        list(read_rows(tmp_path / name, WANTED))


@given(st.binary() | st.text(',;\t|"\n\r {}[ab1é\0').map(str.encode))
def test_any_content_gives_rows_or_a_refusal(read, content):
    try:
        rows = read(content)
    except StreamNBError:
        return
    assert all((row.event is None) != (row.problem is None) for row in rows)
    assert [row.line for row in rows] == sorted({row.line for row in rows})


def test_reads_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(GOOD))))
    assert list(read_rows(Path("-"), WANTED)) == [Row(1, EVENT, None)]


def test_closed_standard_input_is_refused(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(StreamNBError, match="standard input: it is closed"):
        list(read_rows(Path("-"), WANTED))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_progress_counts_the_bytes_on_disk(tmp_path, pack):
    path, progress = tmp_path / "data", []
    path.write_bytes(pack(GOOD * 10_000))
    assert len(list(read_rows(path, WANTED, on_progress=progress.append))) == 10_000
    assert progress == sorted(progress)
    assert progress[-1] == path.stat().st_size


def test_a_huge_line_takes_little_memory(read):
    content = gzip.compress(GOOD + b"x" * 100_000_000 + b"\n" + GOOD, compresslevel=1)
    tracemalloc.start()
    try:
        rows = read(content)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [row.event for row in rows] == [EVENT, None, EVENT]
    assert peak < 40_000_000


def test_the_windows_csv_of_text_messages(dataset):
    rows = list(read_rows(dataset("raw/spam.csv"), Wanted(["v1", "v2", "id"])))
    assert len(rows) == 5572
    assert {row.event["v1"] for row in rows} == {"ham", "spam"}
    assert "£1.50 to rcv" in rows[5].event["v2"]


def test_the_headerless_tsv_of_text_messages(dataset):
    path = dataset("raw/SMSSpamCollection")
    events = [row.event for row in read_rows(path, WANTED)]
    assert len(events) == 5574
    assert "".join(f"{e['label']}\t{e['text']}\n" for e in events) == path.read_text("utf-8")
