"""Workers and commands on topics of each format, with a real broker, registry and Redis."""

import json
from contextlib import ExitStack, closing

import pytest

from tests.cli.running import lines, run
from tests.serde import confluent
from tests.workers.oracle import count, synthetic
from tests.workers.pipeline import Pipeline

SPEC = '[fields]\ntext = "text"\nlot = "category"\n'
WRITERS = {
    "json": lambda *_: lambda event: json.dumps(event).encode(),
    "avro": confluent.avro,
    "protobuf": confluent.protobuf,
    "json-schema": confluent.json_schema,
}


@pytest.fixture
def pipelines(kafka, redis_url, name, tmp_path):
    with ExitStack() as held:
        made = {}
        for format in WRITERS:
            (folder := tmp_path / format).mkdir()
            pipeline = Pipeline(kafka, redis_url, f"{name}-{format}", folder)
            made[format] = held.enter_context(closing(pipeline))
            pipeline.create_topics()
        yield made
        print(*(pipeline.logs() for pipeline in made.values()))


def test_each_format_counts_as_json_does_across_a_new_schema_and_a_restart(apicurio, pipelines):
    registry, later = confluent.client(apicurio.url), {}
    old = synthetic(60)
    new = [event | {"lot": f"lot{n % 4}"} for n, event in enumerate(synthetic(60, start=60))]
    for format, pipeline in pipelines.items():
        topic = pipeline.labels
        pipeline.broker.send(topic, map(WRITERS[format](registry, topic, old[0]), old))
        later[format] = list(map(WRITERS[format](registry, topic, new[0]), new))
    options = f"--schema-registry={apicurio.url}"
    learners = {f: p.start("learn", p.spec(SPEC), options) for f, p in pipelines.items()}
    for pipeline in pipelines.values():
        pipeline.until_learned()

    apicurio.stop()
    try:
        for format, pipeline in pipelines.items():
            pipeline.broker.send(pipeline.labels, later[format])
        for format in ("avro", "protobuf"):
            learner, pipeline = learners[format], pipelines[format]
            pipeline.until(lambda log=learner: "registry" in log.log, "the learner waits")
            assert pipeline.learned() == len(old)
    finally:
        apicurio.start()

    for pipeline in pipelines.values():
        pipeline.until_learned()
        assert pipeline.learned() == len(old + new)
        assert pipeline.counts() == pipelines["json"].counts()
        assert pipeline.refusals(pipeline.labels) == []
    assert pipelines["json"].table("counts:lot:login")


def test_an_avro_topic_is_refused_whole_then_learned_read_and_mended(apicurio, pipeline):
    write = confluent.avro(confluent.client(apicurio.url), pipeline.labels, ["post", "verdict"])
    events = [{"post": event["text"], "verdict": event["label"]} for event in synthetic(120)]
    pipeline.broker.create(pipeline.labels)
    pipeline.broker.send(pipeline.labels, map(write, [*events, {"post": "no verdict"}]))
    assert "Confluent's framing" in pipeline.run("learn", status=1)
    assert pipeline.offsets() == {}

    source = f"--schema-registry={apicurio.url}", "--map=text=post", "--map=label=verdict"
    pipeline.run("learn", *source)
    assert pipeline.counts() == count(synthetic(120))

    topic = f"--kafka={pipeline.broker.address}", f"--topic={pipeline.labels}"
    assert lines("read", *topic, source[0], "--limit=2") == events[:2]
    letters = "dead-letters", *topic, *source, "--reason=no_label"
    [example] = lines(*letters, "--json")[0]["reasons"]["no_label"]["examples"]
    assert example["event"] == {"post": "no verdict", "verdict": None, "text": "no verdict"}
    assert '"post":"no verdict"' in run(*letters).stdout


def test_bare_texts_are_learned_with_labels_from_a_header(pipeline):
    pipeline.broker.create(pipeline.labels)
    for event in synthetic(30):
        headers = {"verdict": event["label"]}
        pipeline.broker.queue(pipeline.labels, event["text"].encode(), headers=headers)
    pipeline.broker.flush()
    pipeline.run("learn", "--input=text", "--map=label=@header.verdict")
    assert pipeline.counts() == count(synthetic(30))
