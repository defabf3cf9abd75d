"""Labels that are sent again, corrected or retracted, on real servers."""

import json
import time

from tests.workers.oracle import count, synthetic, unlabelled


def test_a_full_ledger_makes_the_learner_wait_and_then_nothing_counts_twice(pipeline):
    """The backfill is 8% larger than the ledger, and is sent twice."""
    pipeline.create_topics()
    events = synthetic(2285, ids=True)
    pipeline.broker.send(pipeline.labels, events * 2)
    learner = pipeline.start("learn", pipeline.spec("corrections_mb = 0.1"))
    learner.says("Raise `corrections_mb` (now 0.1), or shorten `corrections` (now 30d); trying")
    assert "% full; learning waits at 100%" in learner.log
    assert learner.metric("stream_nb_ledger_fill_ratio") > 0.75
    assert pipeline.offsets() == {0: pipeline.learned()}

    (empty := pipeline.directory / "empty.jsonl").touch()
    pipeline.run("train", empty, pipeline.spec("corrections_mb = 1"))
    pipeline.until_learned()
    assert pipeline.counts() == count(events)

    def is_fitted():
        return json.loads(pipeline.table("meta").get("calibration", "{}")).get("events") == 2285

    pipeline.until(is_fitted, "an idle learner has fitted all that it learned")


def test_a_file_that_is_fed_again_leaves_later_fixes_unless_it_overrules_them(pipeline, tmp_path):
    pipeline.create_topics()
    events, path = synthetic(1000, ids=True), tmp_path / "labels.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    feed = "feed", path, f"--topic={pipeline.labels}"
    corrected = [event | {"label": "other"} for event in events[:150]]
    pipeline.run(*feed)
    pipeline.broker.send(
        pipeline.labels, corrected + [e | {"retract": True} for e in events[150:200]]
    )
    assert "--overrule" in pipeline.run(*feed)
    assert "overruled 200 rows" in pipeline.run("learn")
    assert pipeline.counts() == count(corrected + events[200:])

    pipeline.run(*feed, "--overrule")
    pipeline.run("learn")
    assert pipeline.counts() == count(events)


def test_a_correction_from_a_clock_that_is_behind_wins_in_its_partition(pipeline):
    pipeline.create_topics()
    events, now = synthetic(5, ids=True), time.time_ns() // 1_000_000
    corrected = [event | {"label": "other"} for event in events[:2]]
    pipeline.broker.send(pipeline.labels, events, partition=0, timestamp=now)
    pipeline.broker.send(pipeline.labels, corrected, partition=0, timestamp=now - 50)
    pipeline.run("learn")
    assert pipeline.counts() == count(corrected + events[2:])


def test_a_retraction_with_other_text_is_a_dead_letter_that_says_why(pipeline):
    pipeline.create_topics()
    events = synthetic(5, ids=True)
    deleted = {"id": events[0]["id"], "text": "[deleted]", "retract": True}
    pipeline.broker.send(pipeline.labels, [*events, deleted])
    pipeline.run("learn")
    [letter] = pipeline.refusals(pipeline.labels)
    assert (letter["reason"], pipeline.counts()) == ("unmatched", count(events))
    assert "learned with other content" in letter["detail"]


def test_a_retraction_by_id_takes_what_was_learned_though_an_edit_was_scored_since(pipeline):
    pipeline.create_topics()
    events = synthetic(4, ids=True)
    pipeline.broker.send(pipeline.events, unlabelled(events))
    pipeline.run("score", pipeline.spec('remember = "1h"'))
    pipeline.broker.send(pipeline.labels, [{"id": e["id"], "label": e["label"]} for e in events])
    pipeline.run("learn")
    pipeline.broker.send(pipeline.events, [{"id": events[0]["id"], "text": "edited since"}])
    pipeline.run("score")
    pipeline.broker.send(pipeline.labels, [{"id": events[0]["id"], "retract": True}])
    pipeline.run("learn")
    assert pipeline.counts() == count(events[1:])
