"""From `feed` to the output topic, with workers that share the work, die and join."""

import pytest

from stream_nb import Classifier
from tests.workers.oracle import count, read_events, synthetic, unlabelled, write_events


def assert_as_embedded(predictions, train, test):
    embedded = Classifier()
    embedded.learn_many(train, [event["label"] for event in train])
    by_id = {prediction["id"]: prediction for prediction in predictions}
    assert by_id.keys() == {event["id"] for event in test}
    for expected in embedded.predictions(test):
        served = by_id[expected.id]
        assert (served["label"], served["evidence"]) == (expected.label, expected.evidence)
        # A fitted weight has five decimals, and the last can differ with the threads that BLAS has.
        assert served["log_posteriors"] == pytest.approx(expected.log_posteriors, abs=1e-3)


def go_through(pipeline, train_file, test_file):
    """Feed both files to two learners and two scorers, and give the predictions."""
    pipeline.create_topics(4)
    learners = [pipeline.start("learn") for _ in range(2)]
    pipeline.until_shared("learn", 2)
    pipeline.run("feed", train_file, f"--topic={pipeline.labels}")
    pipeline.until_learned()
    pipeline.until(  # A learner counts a batch just after it has stored it.
        lambda: all(learner.metric("stream_nb_events_total") for learner in learners),
        "each learner has had a share",
    )
    assert [learner.terminate() for learner in learners] == [0, 0]  # That settles the fit.
    scorers = [pipeline.start("score") for _ in range(2)]
    pipeline.until_shared("score", 2)
    pipeline.until_current(*scorers)
    pipeline.run("feed", test_file, f"--topic={pipeline.events}", "--unlabelled")
    pipeline.until_scored()
    assert all(worker.metric("stream_nb_events_total") for worker in scorers)
    return pipeline.predictions()


def labels_flowing(pipeline):
    return pipeline.traffic(pipeline.labels, lambda sent: synthetic(40, start=sent))


def until_more_is_learned(pipeline):
    before = pipeline.learned()
    pipeline.until(lambda: pipeline.learned() > before, "more is learned")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("corpus", ["sms", "banking77", "20news"])
def test_a_public_data_set_is_scored_as_by_the_embedded_classifier(pipeline, dataset, corpus):
    train, test = dataset(f"{corpus}.train"), dataset(f"{corpus}.test")
    predictions = go_through(pipeline, train, test)
    assert_as_embedded(predictions, read_events(train), read_events(test))
    pipeline.close()
    pipeline.run("drop", "--yes")


def test_synthetic_events_are_scored_as_by_the_embedded_classifier(pipeline, tmp_path):
    pipeline.client = "confluent"
    train, test = synthetic(2000, ids=True), synthetic(500, start=2000, ids=True)
    files = write_events(tmp_path / "a.jsonl", train), write_events(tmp_path / "b.jsonl", test)
    assert_as_embedded(go_through(pipeline, *files), train, test)
    assert pipeline.counts() == count(train)
    assert pipeline.broker.partitions(pipeline.output) == 4


def test_killed_learners_and_reset_group_offsets_change_no_count(pipeline):
    pipeline.expect_deaths()
    pipeline.create_topics(4)
    learners = [pipeline.start("learn") for _ in range(2)]
    with labels_flowing(pipeline) as sent:
        for _ in range(2):
            pipeline.until_shared("learn", 2)
            until_more_is_learned(pipeline)
            learners.pop(0).kill()
            learners.append(pipeline.start("learn"))
            pipeline.until_learned()
            learners[-1].started()
    pipeline.until_learned()
    assert pipeline.counts() == count(sent)

    assert [learner.terminate() for learner in learners] == [0, 0]
    group = pipeline.groups["learn"]
    pipeline.until_shared("learn", 0)
    pipeline.broker.reset(group, pipeline.labels)
    assert pipeline.broker.committed(group) == {}
    assert "read 0 events" in pipeline.run("learn")
    assert pipeline.counts() == count(sent)


def test_a_scorer_started_under_writes_reaches_the_counts_and_meets_a_new_class(pipeline):
    pipeline.create_topics(2)
    learner = pipeline.start("learn")
    with labels_flowing(pipeline) as sent:
        until_more_is_learned(pipeline)
        scorer = pipeline.start("score")
        pipeline.until_shared("score", 1)
        until_more_is_learned(pipeline)
    news = [{"text": "refund my order", "label": "refunds"}] * 200
    pipeline.broker.send(pipeline.labels, news)
    pipeline.until_learned()
    assert learner.terminate() == 0  # That settles the fit.
    pipeline.until_current(scorer)

    # Each feature is asked about alone or in its pair, so every count bears on some prediction.
    features = {name for table, name in count(sent + news) if table != "classes"}
    texts = sorted({name.removeprefix("<s> ").removesuffix(" </s>") for name in features})
    probes = [{"id": text, "text": text} for text in texts]
    pipeline.broker.send(pipeline.events, probes)
    pipeline.until_scored()
    predictions = pipeline.predictions()
    assert pipeline.counts() == count(sent + news)
    assert_as_embedded(predictions, sent + news, probes)
    assert {p["label"] for p in predictions if p["id"] == "refund my"} == {"refunds"}


def test_export_under_load_then_drop_import_and_resume_loses_nothing(pipeline, tmp_path):
    pipeline.create_topics(4)
    backup, learner = tmp_path / "backup.snb", pipeline.start("learn")
    with labels_flowing(pipeline) as sent:
        until_more_is_learned(pipeline)
        pipeline.run("export", backup)
        until_more_is_learned(pipeline)
    assert learner.terminate() == 0
    pipeline.run("drop", "--yes")
    assert not pipeline.counts()

    pipeline.run("import", backup)
    restored = pipeline.learned()
    assert 0 < restored == sum(pipeline.offsets().values()) < len(sent)
    assert f"read {len(sent) - restored:,} events" in pipeline.run("learn")
    assert pipeline.counts() == count(sent)


def test_a_running_learner_replays_from_a_backup_imported_over_its_model(pipeline, tmp_path):
    pipeline.create_topics(2)
    events, backup, learner = synthetic(600), tmp_path / "backup.snb", pipeline.start("learn")
    pipeline.broker.send(pipeline.labels, events[:200])
    pipeline.until_learned()
    pipeline.run("export", backup)
    pipeline.broker.send(pipeline.labels, events[200:])
    pipeline.until_learned()

    pipeline.run("import", backup, "--overwrite")
    learner.says("the model was replaced")
    pipeline.until_learned()
    assert pipeline.counts() == count(events)


def test_a_file_serves_as_the_store_of_both_workers(pipeline, tmp_path):
    pipeline.create_topics(2)
    pipeline.store = str(tmp_path / "model.snb")
    train, test = synthetic(400), unlabelled(synthetic(50, start=400, ids=True))
    pipeline.broker.send(pipeline.labels, train[:300])
    pipeline.run("learn")
    scorer = pipeline.start("score")
    pipeline.until_shared("score", 1)

    pipeline.broker.send(pipeline.labels, train[300:])
    assert "read 100 events" in pipeline.run("learn")
    saved = Classifier.load(pipeline.store).predictor().version
    pipeline.until(lambda: scorer.metric("stream_nb_model_version") >= saved, "it reads the file")
    pipeline.broker.send(pipeline.events, test)
    pipeline.until_scored()
    assert_as_embedded(pipeline.predictions(), train, test)
    assert not pipeline.counts()
