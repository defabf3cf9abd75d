"""Shards share topics: each record is the work of exactly one."""

import json
from collections import Counter

import pytest

from tests.workers.pipeline import Pipeline
from tests.workers.shards import Shard, counted, events, labels, owner


def shards_of(pipeline: Pipeline, count: int) -> list[Shard]:
    return [Shard(pipeline, number, count) for number in range(1, count + 1)]


def run_all(shards: list[Shard], command: str, *options: str, status: int = 0) -> list[str]:
    started = [shard.start(command, "--exit-when-idle", *options) for shard in shards]
    assert [process.wait() for process in started] == [status] * len(shards)
    return [process.log for process in started]


def test_each_event_has_one_prediction_and_each_bad_record_one_dead_letter(pipeline):
    """The third shard has no labels, and the second's come after over a thousand of the first's."""
    shards = shards_of(pipeline, 3)
    sent = sorted((e for e in labels(4000) if owner(e, 3) < 3), key=lambda e: owner(e, 3))
    of_the_third = next(e for e in labels(40) if owner(e, 3) == 3)
    bad = [b"{torn", {"text": "whose?", "label": "a"}, of_the_third | {"text": 7}]
    pipeline.create_topics()
    pipeline.broker.send(pipeline.labels, [*sent, *bad])
    pipeline.broker.send(pipeline.events, [*bad, *events(200)])

    logs = run_all(shards, "learn") + run_all(shards, "score", "--transactional")

    assert "holding" not in "".join(logs)
    for shard in shards:
        assert shard.counts() == counted(sent, shard.number, 3)
        assert shard.offsets() == {0: len(sent) + len(bad)}
    made = [(p["id"], p["model"], p["label"] is None) for p in pipeline.predictions()]
    owners = [(event["id"], shards[owner(event, 3) - 1]) for event in events(200)]
    assert sorted(made) == sorted((id, shard.model, shard.number == 3) for id, shard in owners)
    for topic in pipeline.labels, pipeline.events:
        assert sorted((h["reason"], h["model"]) for h in pipeline.refusals(topic)) == [
            ("bad_field", shards[2].model),
            ("no_scope", shards[0].model),
            ("undecodable", shards[0].model),
        ]


def test_a_resent_record_reaches_the_shard_that_turns_out_to_own_it(pipeline):
    shards, whole = shards_of(pipeline, 2), Shard(pipeline, 1, 1)
    good, late = labels(40), labels(40, 40)
    in_body = [e | {"org": e["tenant"], "tenant": None} for e in late]
    pipeline.create_topics()
    pipeline.broker.send(pipeline.labels, [*good, *in_body, b"{torn"])
    run_all(shards, "learn")
    whole.start("learn", "--exit-when-idle", "--map=tenant=org").wait()
    before = whole.counts()

    resend = f"--kafka={pipeline.broker.address}", f"--topic={pipeline.labels}", "--resend"
    report = pipeline.run_line(["dead-letters", *resend, f"--model={shards[0].model}", "--json"])
    assert json.loads(report)["sent"] == 41
    run_all([*shards, whole], "learn", "--map=tenant=org")

    assert [shard.counts() for shard in shards] == [counted(good + late, n, 2) for n in (1, 2)]
    assert whole.counts() == before == counted(late, 1, 1)
    torn = [
        h["model"] for h in pipeline.refusals(pipeline.labels) if h.get("reason") == "undecodable"
    ]
    assert Counter(torn) == {shards[0].model: 2, whole.model: 1}


def test_a_mistake_in_the_spec_stops_every_shard_before_it_skips_anything(pipeline):
    shards = shards_of(pipeline, 2)
    pipeline.create_topics()
    pipeline.broker.send(pipeline.labels, labels(200))

    for mistake in "--label=team", "--map=tenant=company":
        assert all("second try" in log for log in run_all(shards, "learn", mistake, status=1))
        assert [shard.offsets() for shard in shards] == [{}, {}]


@pytest.mark.timeout(600)
def test_four_shards_become_eight_with_no_event_left_unscored(pipeline):
    """These are the manual's steps, for one old shard at a time. Records come between them all."""
    old, new, taught, sent = shards_of(pipeline, 4), shards_of(pipeline, 8), labels(400), []

    def flow() -> list[dict]:
        pipeline.broker.send(pipeline.labels, more := labels(40, len(taught)))
        taught.extend(more)
        pipeline.broker.send(pipeline.events, more := events(40, len(sent)))
        sent.extend(more)
        return more

    pipeline.create_topics(2)
    pipeline.broker.send(pipeline.labels, taught)
    run_all(old, "learn")
    scorers, twice = [shard.start("score") for shard in old], []
    for shard, scorer in zip(old, scorers, strict=True):
        halves = new[2 * shard.number - 2 : 2 * shard.number]
        flow()
        run_all(halves, "learn")
        flow()
        for started in [half.start("score", "--from-latest") for half in halves]:
            started.started()
        twice += [event for event in flow() if owner(event, 4) == shard.number]
        for each in *halves, shard:
            each.until_scored()
        assert scorer.terminate() == 0
    flow()
    run_all(new, "learn")

    for shard in new:
        shard.until_scored()
        assert shard.counts() == counted(taught, shard.number, 8)
    made = pipeline.predictions()
    assert Counter(p["id"] for p in made) == Counter(event["id"] for event in sent + twice)
    assert all(prediction["label"] for prediction in made)
