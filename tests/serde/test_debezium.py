"""A learner follows what real Debezium wrote, and holds what training on the table gives."""

import json
import lzma

import pytest

from tests.fixtures.make_debezium import FIXTURE
from tests.workers.oracle import write_events

RECORDED = json.loads(lzma.decompress(FIXTURE.read_bytes()))
SPEC = """
label = "queue"
id = "ticket"
variant = "weighted"
sample = false
fields = { subject = "text", body = "text", amount = "number", share = "number" }
"""


def replay(broker, topic, records):
    for key, value, headers in records:
        broker.queue(topic, value and value.encode(), key=key, headers=list(map(tuple, headers)))
    broker.flush()


def counts(pipeline, model):
    prefix = f"snb:{{{model}}}:"
    kinds = "classes", "counts:", "fields:", "moments:"
    tables = [name for name in pipeline.redis.smembers(f"{prefix}tables") if name.startswith(kinds)]
    return {name: pipeline.redis.hgetall(prefix + name) for name in tables}


def trained_on(pipeline, rows, model):
    table = write_events(pipeline.directory / f"{model}.jsonl", [r for r in rows if r["queue"]])
    pipeline.run("train", table, pipeline.spec(SPEC), f"--model={model}")
    return counts(pipeline, model)


@pytest.mark.parametrize("form", RECORDED["topics"])
def test_the_counts_are_those_of_the_table_before_and_after_a_second_snapshot(pipeline, form):
    """The changes include re-routes, edits, a new key, deletes and unchanged TOAST values."""
    records, start, identity = RECORDED["topics"][form], 0, form.split()[1]
    is_toasted = any("__debezium_unavailable_value" in (value or "") for _, value, _ in records)
    assert is_toasted == (identity == "default")
    pipeline.client = "confluent"
    pipeline.broker.create(pipeline.labels)
    for number, stage in enumerate(RECORDED["stages"]):
        replay(pipeline.broker, pipeline.labels, records[start : (start := stage["ends"][form])])
        pipeline.run("learn", pipeline.spec(SPEC), "--envelope=debezium")
        expected = trained_on(pipeline, stage["rows"][identity], f"{pipeline.model}-{number}")
        assert len(expected["classes"]) == 3
        assert counts(pipeline, pipeline.model) == expected
    assert pipeline.refusals(pipeline.labels) == []


def test_a_model_in_which_an_edit_would_count_beside_the_old_row_is_refused(pipeline):
    trained_on(pipeline, RECORDED["stages"][0]["rows"]["full"], pipeline.model)
    assert "identity" in pipeline.run("learn", "--envelope=debezium", status=1)
