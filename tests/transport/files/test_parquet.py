import gzip
import io
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from stream_nb.errors import StreamNBError
from stream_nb.transport.files import Schema, read_rows
from tests.cli.running import lines, run
from tests.model.helpers import generated, written

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

SCHEMA = Schema(["label", "text", "id"])


def saved(path, events, **options):
    pq.write_table(pa.Table.from_pylist(events), path, **options)
    return path


def events_of(path):
    return [row.event for row in read_rows(path, SCHEMA)]


def test_every_type_becomes_what_json_would_hold(tmp_path):
    columns = {
        "Label": pa.array(["ham", None]).dictionary_encode(),
        "text": [b"caf\xc3\xa9", None],
        "id": [b"\xff\x01", None],
        "whole": [Decimal(10**20), None],
        "price": [Decimal("1.25"), None],
        "at": pa.array([1, None], pa.timestamp("ns")),
        "counts": pa.array([[("a", 2)], None], pa.map_(pa.string(), pa.int8())),
        "messages": [[{"on": date(2024, 3, 1), "tags": ["x"]}], None],
    }
    pq.write_table(pa.table(columns), tmp_path / "data")
    full, empty = events_of(tmp_path / "data")
    assert full == {
        "label": "ham",
        "text": "café",
        "id": "ff01",
        "whole": 10**20,
        "price": 1.25,
        "at": "1970-01-01 00:00:00.000000001",
        "counts": {"a": 2},
        "messages": [{"on": "2024-03-01", "tags": ["x"]}],
    }
    assert empty == dict.fromkeys(full)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_row_groups_from_a_file_or_a_pipe(tmp_path, monkeypatch, pack):
    events = generated(50)
    path = saved(tmp_path / "data", events, row_group_size=7)
    path.write_bytes(pack(path.read_bytes()))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert events_of(path) == events_of(Path("-")) == events


def test_only_part_of_a_large_row_group_is_held(tmp_path):
    events = [{"text": f"{n} " + "word " * 2000} for n in range(6000)]
    path = saved(tmp_path / "data", events, write_batch_size=50)
    before = pa.total_allocated_bytes()
    held = max(pa.total_allocated_bytes() for _ in read_rows(path, SCHEMA))
    assert held - before < 15_000_000  # of 60 MB


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    path = saved(tmp_path / "data", generated(5))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(StreamNBError, match="Parquet data is damaged"):
        events_of(path)


def test_without_pyarrow_the_extra_is_named(tmp_path, monkeypatch):
    path = saved(tmp_path / "data", generated(5))
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(StreamNBError, match="the `parquet` extra"):
        events_of(path)


def test_commands_give_what_they_give_for_json_lines(tmp_path):
    events = [
        {"id": e["id"], "label": e["label"], "mail": {"body": e["text"], "tags": e["tags"]}}
        for e in generated(60)
    ]

    def results(path):
        spec, store = path.with_suffix(".toml"), path.with_suffix(".snb")
        spec.write_text(run("init", path).stdout)
        trained = lines("train", path, "--spec", spec, "--store", store, "--json")
        predicted = lines("predict", "--file", path, "--store", store, "--json")
        return (
            spec.read_text(),
            trained[0]["classes"],
            [prediction["log_posteriors"] for prediction in predicted],
            lines("evaluate", path, "--spec", spec, "--json"),
            run("tune", path, "--spec", spec, "--variant", "multinomial").stdout,
        )

    found = results(saved(tmp_path / "a.parquet", events, row_group_size=25))
    assert found == results(written(tmp_path / "b.jsonl", events))
    assert '"mail.tags" = "tokens"' in found[0]
