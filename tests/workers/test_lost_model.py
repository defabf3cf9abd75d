import json

import pytest

from tests.workers.oracle import count, synthetic
from tests.workers.pipeline import CLIENTS

SEED, LIVE = synthetic(60), synthetic(20, start=60)


def lose_the_model(pipeline):
    pipeline.redis.delete(*pipeline.redis.keys(pipeline.key("*")))


@pytest.fixture
def seed(pipeline, tmp_path):
    """A file that seeded the model, which a learner then went on with."""
    path = tmp_path / "seed.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in SEED))
    pipeline.create_topics()
    pipeline.run("train", path)
    pipeline.run("export", tmp_path / "seeded.snb")
    pipeline.broker.send(pipeline.labels, LIVE)
    pipeline.run("learn")
    return path


@pytest.mark.parametrize("client", CLIENTS)
def test_a_learner_stays_stopped_until_it_is_told_to_relearn(pipeline, seed, client):
    pipeline.client = client
    lose_the_model(pipeline)
    message = pipeline.run("learn", status=1)
    assert all(words in message for words in ("was lost", "stream-nb import", "--relearn"))
    assert pipeline.redis.keys(pipeline.key("*")) == []

    pipeline.run("train", seed)  # as a start-up script would
    assert "was lost" in pipeline.run("learn", status=1)
    pipeline.run("learn", "--relearn")
    pipeline.run("learn")
    assert pipeline.counts() == count(SEED + LIVE)


def test_an_import_or_a_drop_needs_no_option(pipeline, seed, tmp_path):
    lose_the_model(pipeline)
    pipeline.run("import", tmp_path / "seeded.snb")
    pipeline.run("learn")
    assert pipeline.counts() == count(SEED + LIVE)
    pipeline.run("drop", "--yes")
    pipeline.run("learn")
    assert pipeline.counts() == count(LIVE)
