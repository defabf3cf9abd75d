"""`compare`, and the promotion that follows it."""

import json
import random
from collections import Counter

import pytest
from scipy.stats import binomtest

from stream_nb.errors import StreamNBError
from stream_nb.model.quality import Outcome
from stream_nb.repair.compare import PairedOutcomes
from tests.cli.running import lines, run
from tests.repair.helpers import asked
from tests.workers import oracle

WIDER = '[fields]\ntext = "text"\nlot = "category"\n'


def noise(count, *, start=0, ids=True):
    """Events whose words are their own: only a model that saw the label can tell it by them."""
    events = []
    for n in range(start, start + count):
        label = random.Random(n).choice("xy")
        event = {"text": f"a{n} b{n} c{n}", "lot": label, "label": label}
        events.append(event | {"id": n} if ids else event)
    return events


def unlabelled_noise(sent):
    return oracle.unlabelled(noise(20, start=10_000 + sent))


def test_a_wider_candidate_is_compared_promoted_and_rolled_back_under_traffic(pipeline):
    serving, candidate = pipeline.model, f"{pipeline.model}-next"
    pipeline.create_topics(2)
    pipeline.broker.send(pipeline.labels, noise(150) + noise(150, start=150, ids=False))
    pipeline.run("learn")
    pipeline.run("learn", f"--model={candidate}", pipeline.spec(WIDER))
    scorer = pipeline.start("score", "--text=text")

    def scores_more():
        done = sum(pipeline.broker.ends(pipeline.output).values())
        pipeline.until(lambda: sum(pipeline.broker.ends(pipeline.output).values()) > done + 50, "")

    def ask(*arguments):
        [found] = lines(*arguments, "--store", pipeline.store, "--json")
        return found

    with pipeline.traffic(pipeline.events, unlabelled_noise) as sent:
        scores_more()
        found = ask("compare", serving, candidate, "--kafka", pipeline.broker.address)
        assert (found["events"], found["better"], found["b"]["accuracy"]) == (300, candidate, 1)
        assert found["a"]["accuracy"] < 0.65  # It would be 1 if its own labels counted.
        for old, new in ((serving, candidate), (candidate, serving)):
            ask("alias", serving, new)
            scorer.says(f"switched from {old} to {new},")
            scores_more()
    pipeline.until_scored()

    predictions = sorted(pipeline.predictions(), key=lambda p: p["source"]["offset"])
    assert Counter(p["id"] for p in predictions) == Counter(str(event["id"]) for event in sent)
    epochs = {m["model"]: m["epoch"] for m in ask("models")["models"]}
    assert all(p["epoch"] == epochs[p["model"]] for p in predictions)
    models = [p["model"] for p in predictions if p["source"]["partition"] == 0]
    changes = [model for model, last in zip(models, ["", *models], strict=False) if model != last]
    assert changes == [serving, candidate, serving]
    truth = {str(event["id"]): event["label"] for event in noise(len(sent), start=10_000)}
    assert all(p["label"] == truth[p["id"]] for p in predictions if p["model"] == candidate)


def compare(pipeline, other, *options):
    where = "--store", pipeline.store, "--kafka", pipeline.broker.address
    [found] = lines("compare", pipeline.model, other, *where, "--json", *options)
    return found


def test_a_model_that_is_behind_meets_the_same_labels_as_they_now_stand(pipeline):
    behind, events = f"{pipeline.model}-behind", noise(200)
    pipeline.create_topics()
    pipeline.broker.send(pipeline.labels, events[:100])
    pipeline.run("learn", f"--model={behind}")
    bad = [event | {"by": "bot"} for event in noise(20, start=500, ids=False)]
    retractions = [event | {"retract": True} for event in events[150:160]]
    pipeline.broker.send(pipeline.labels, [*events[100:], *events[190:], *retractions, *bad])
    pipeline.run("learn", pipeline.spec('identity = "id"'))
    run("alias", live := f"{pipeline.model}-live", pipeline.model, "--store", pipeline.store)
    assert f"learning {pipeline.model} from" in pipeline.run("learn", f"--model={live}")
    asked(pipeline, "undo", f"--topic={pipeline.labels}", "--where=by=bot", "--yes")

    found = compare(pipeline, behind)
    assert (found["events"], found["significant"], found["better"]) == (190, False, None)
    assert max(found["a"]["accuracy"], found["b"]["accuracy"]) < 0.65


def test_a_window_of_events_is_tested_on_the_labels_with_ids(pipeline):
    other = f"{pipeline.model}-next"
    pipeline.create_topics(1)
    pipeline.broker.send(pipeline.labels, noise(100, ids=False) + noise(300, start=100))
    pipeline.run("learn")
    pipeline.run("learn", f"--model={other}", pipeline.spec("window = 200"))
    found = compare(pipeline, other)
    assert (found["events"], found["basis"]) == (300, f"recent labels of {pipeline.labels}")
    assert found["b"]["accuracy"] < 0.65  # It would be over 0.8 if its own labels counted.


def test_a_model_that_cannot_leave_an_event_out_goes_by_its_learners_tests(pipeline):
    other = f"{pipeline.model}-svm"
    pipeline.create_topics()
    for events in (noise(60), noise(30, start=60)):
        pipeline.broker.send(pipeline.labels, events)
        pipeline.run("learn", pipeline.spec(WIDER))
        pipeline.run("learn", f"--model={other}", "--variant=nbsvm")

    found = compare(pipeline, other)
    assert "before it was learned" in found["basis"]
    assert (found["events"], found["a"]["accuracy"]) == (30, 1)
    assert found["b"]["accuracy"] < 0.8


@pytest.mark.parametrize("ids", [True, False])
def test_on_a_file_even_one_that_both_have_learned(redis_url, name, tmp_path, ids):
    file, store = tmp_path / "labels.csv", ("--store", redis_url)
    events = noise(100, ids=ids)
    file.write_text(
        "\n".join(",".join(map(str, r)) for r in [events[0], *map(dict.values, events)])
    )
    (spec := tmp_path / "spec.toml").write_text(WIDER)
    run("train", file, "--model", name, *store)
    run("train", file, "--model", f"{name}-wide", "--spec", spec, *store)
    run("alias", name, f"{name}-wide", *store)
    both = "compare", name, f"{name}-wide", *store

    found = json.loads(run(*both, "--file", file, "--json").stdout)
    assert (found["events"], found["b"]["accuracy"]) == (100, 1)
    assert found["a"]["accuracy"] < 0.65
    assert f"{name}-wide is better, beyond chance" in run(*both, "--file", file).stdout
    with pytest.raises(StreamNBError, match="pass a --file"):
        run(*both)
    with pytest.raises(StreamNBError, match="both lead to the model"):
        run("compare", name, name, *store)


@pytest.mark.parametrize(("a", "b", "better"), [(0, 0, None), (3, 9, None), (15, 5, "a")])
def test_only_labels_that_one_alone_got_right_decide(a, b, better):
    right, wrong, none = Outcome("x", "x", 1), Outcome("x", "y", 1), Outcome("x", None, 0)
    pairs = PairedOutcomes(("a", "b"))
    pairs.add([right] * (a + 50) + [wrong] * b, [none] * a + [right] * (50 + b))
    pairs.add([wrong, None, right], [none, right, Outcome("y", "y", 1)])
    found = pairs.comparison("labels")

    assert (found.events, found.a.only_right, found.b.only_right) == (51 + a + b, a, b)
    assert found.p_value == pytest.approx(binomtest(a, a + b).pvalue if a + b else 1)
    assert found.better == found.classes["x"].better == better
    assert (found.interval[1] < 0) == found.significant
