"""Labels that carry only an id, and the scored events that are remembered for them."""

import json
import re

import pytest

from tests.workers.oracle import count, read_events, stored, synthetic, unlabelled, write_events

REMEMBER = 'remember = "1h"\n'


def by_id(events):
    return [{"id": event["id"], "label": event["label"]} for event in events]


@pytest.mark.timeout(600)
def test_banking77_labelled_by_id_alone_gives_the_counts_of_direct_training(pipeline, dataset):
    """A third of the labels come before their events, and a learner is killed at each stage."""
    events = read_events(dataset("banking77.train"))
    pipeline.expect_deaths()
    pipeline.create_topics(4)
    spec, early = pipeline.spec(REMEMBER), events[::3]
    later = [event for place, event in enumerate(events) if place % 3]
    learners = [pipeline.start("learn", spec) for _ in range(2)]
    pipeline.until_shared("learn", 2)
    pipeline.broker.send(pipeline.labels, by_id(early))
    pipeline.until_learned()
    assert (pipeline.learned(), len(pipeline.table("waiting"))) == (0, len(early))

    pipeline.broker.send(pipeline.events, unlabelled(events))
    pipeline.start("score")
    learners.append(pipeline.start("learn"))
    pipeline.until(pipeline.learned, "waiting labels meet their events")
    learners.pop(0).kill()
    pipeline.broker.send(pipeline.labels, by_id(later))
    pipeline.until(lambda: pipeline.learned() > len(early), "later labels are learned")
    learners.pop(0).kill()

    pipeline.until_scored()
    pipeline.until_learned()
    pipeline.until(lambda: not pipeline.table("waiting"), "no label waits")
    assert pipeline.counts() == count(events)
    assert pipeline.refusals(pipeline.labels) == []


def test_an_untrained_scorer_that_remembers_abstains_and_its_events_teach_the_model(pipeline):
    pipeline.create_topics()
    events = synthetic(30, ids=True)
    pipeline.broker.send(pipeline.labels, by_id(events[:10]))
    pipeline.broker.send(pipeline.events, unlabelled(events))
    pipeline.run("score", pipeline.spec(REMEMBER))
    predictions = pipeline.predictions()
    assert [(p["id"], p["label"]) for p in predictions] == [(e["id"], None) for e in events]
    assert all("needs two classes" in prediction["reason"] for prediction in predictions)

    moved = events[1] | {"label": "other"}
    changes = [{"id": events[0]["id"], "retract": True}, *by_id([moved])]
    pipeline.broker.send(pipeline.labels, by_id(events[10:]) + changes)
    pipeline.run("learn")
    assert pipeline.counts() == count([moved, *events[2:]])


def test_what_a_mask_hides_is_not_remembered_and_the_event_counts_whole(pipeline, tmp_path):
    pipeline.create_topics()
    event = {"id": "t", "text": "I am smith@example.com, card 4111 1111 1111 1111", "label": "a"}
    spec, whole = pipeline.spec(REMEMBER), f"{pipeline.model}-whole"
    pipeline.broker.send(pipeline.events, unlabelled([event]))
    pipeline.run("score", spec)
    assert not re.search("smith|4111 1", pipeline.table("remembered")["t"])

    pipeline.run("train", write_events(tmp_path / "late.jsonl", by_id([event])))
    pipeline.run("train", write_events(tmp_path / "whole.jsonl", [event]), f"--model={whole}")
    assert pipeline.counts() == stored(pipeline.redis, whole)
    assert pipeline.counts()["counts:text:a", "<number:16>"] == 1


def test_a_label_waits_across_a_restart_without_blocking_its_partition(pipeline):
    pipeline.create_topics()
    overtaken, *whole = synthetic(5, ids=True)
    pipeline.broker.send(pipeline.labels, by_id([overtaken]) + whole, headers={"b3": "1"})
    pipeline.run("learn", pipeline.spec(REMEMBER))
    assert (pipeline.counts(), pipeline.offsets()) == (count(whole), {0: 5})

    pipeline.broker.send(pipeline.events, unlabelled([overtaken]))
    pipeline.run("score")
    pipeline.run("learn")
    assert pipeline.counts() == count([overtaken, *whole])
    assert not pipeline.table("waiting")


def test_a_label_whose_event_never_comes_is_a_dead_letter_that_says_why(pipeline):
    pipeline.create_topics()
    label = b'{"id": "nobody", "label": "login"}'
    pipeline.broker.send(pipeline.labels, [label], key=b"ann")
    pipeline.start("learn", pipeline.spec(f'{REMEMBER}label_wait = "1s"'))
    pipeline.until_learned()
    pipeline.until(lambda: not pipeline.table("waiting"), "the wait is over")
    [letter] = pipeline.broker.read(f"{pipeline.labels}.dead-letter")
    [about] = pipeline.refusals(pipeline.labels)
    assert (letter.key(), letter.value(), about["reason"]) == (b"ann", label, "unmatched")
    assert "no scored event with this id is remembered, after a wait of 1s" in about["detail"]


def test_without_remember_a_label_with_only_an_id_says_what_it_needs(pipeline):
    pipeline.create_topics()
    events = synthetic(2, ids=True)
    pipeline.broker.send(pipeline.labels, [events[0], *by_id(events[1:])])
    pipeline.run("learn")
    [about] = pipeline.refusals(pipeline.labels)
    assert "needs `remember`" in about["detail"]


def test_an_unmatched_label_in_a_file_is_reported_and_does_not_wait(pipeline, tmp_path):
    events = synthetic(3, ids=True)
    file = write_events(tmp_path / "labels.jsonl", events[:2] + by_id(events[2:]))
    assert "line 3: no scored event" in pipeline.run("train", file, pipeline.spec(REMEMBER))
    assert pipeline.counts() == count(events[:2])
    assert not pipeline.table("waiting")


def test_a_scorer_commits_only_events_that_it_has_remembered(pipeline, own_redis):
    pipeline.use_redis(own_redis().url)
    pipeline.create_topics()
    events = synthetic(10, ids=True)
    scorer = pipeline.start("score", pipeline.spec(REMEMBER))
    pipeline.until_shared("score", 1)
    pipeline.redis.config_set("maxmemory", 1)
    pipeline.broker.send(pipeline.events, unlabelled(events))
    scorer.says("holding the scored events")
    assert pipeline.predictions()
    assert pipeline.broker.committed(pipeline.groups["score"]) == {}

    pipeline.redis.config_set("maxmemory", 0)
    pipeline.until_scored()
    assert pipeline.table("remembered").keys() == {event["id"] for event in events}


def test_labels_that_wait_under_a_mistyped_field_are_read_again_once_it_is_corrected(pipeline):
    pipeline.create_topics()
    events = synthetic(120, ids=True)
    pipeline.broker.send(pipeline.labels, events)
    assert "'content' was never seen" in pipeline.run(
        "learn", pipeline.spec(REMEMBER), "--text=content"
    )
    assert len(pipeline.table("waiting")) == 120

    pipeline.run("learn", "--text=text")
    assert (pipeline.counts(), pipeline.table("waiting")) == (count(events), {})


def test_a_waiting_label_keeps_only_the_headers_that_it_needs(pipeline):
    pipeline.create_topics()
    headers = {"b3": "1", "first-place": "1:0:0", "authorization": "secret", "team": "login"}
    pipeline.broker.send(pipeline.labels, [{"id": "early"}], headers=headers)
    pipeline.run("learn", pipeline.spec(REMEMBER), "--map=label=@header.team")
    [waiting] = map(json.loads, pipeline.table("waiting").values())
    assert [name for name, _ in waiting["record"]["headers"]] == ["b3", "first-place", "team"]
