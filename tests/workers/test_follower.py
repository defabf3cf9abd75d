import json
from contextlib import closing

import pytest

from stream_nb import Classifier, connect
from stream_nb.spec import Overrides
from stream_nb.store import open_store
from stream_nb.workers.follower import Follower
from tests.workers.oracle import synthetic, write_events
from tests.workers.waiting import until

FIRST = synthetic(600, ids=True)


def test_a_model_saved_over_the_one_in_use_takes_over(tmp_path):
    def save(*labels):
        model = Classifier()
        model.learn_many(["one", "two"], labels)
        model.save(tmp_path / "model.snb")

    save("a", "b")
    store = open_store(str(tmp_path / "model.snb"), "default", writable=False)
    with closing(Follower(store, Overrides())) as follower:
        save("c", "d")
        until(lambda: "c" in follower.replica.tables.classes, "the new model")
        assert follower.problem is None


@pytest.mark.parametrize("setting", [{"alpha": 2.0}, {"balance": 1.0}, {"variant": "weighted"}])
def test_a_reader_that_overrides_a_setting_fits_as_a_learner_with_it_would(pipeline, setting):
    [(key, value)], text = setting.items(), "w0 w1 w4 w9"
    spec, other = pipeline.spec(f"{key} = {value!r}"), f"--model={pipeline.model}-other"

    def train(name, events):
        path = write_events(pipeline.directory / name, events)
        pipeline.run("train", path)
        pipeline.run("train", path, spec, other)
        expected = json.loads(pipeline.run("predict", text, "--json", other))
        assert expected["calibrated"]
        return pytest.approx(expected["confidence"])

    expected = train(
        "first", [e | {"label": "login"} if n % 5 < 1 else e for n, e in enumerate(FIRST)]
    )
    assert json.loads(pipeline.run("predict", text, "--json"))["confidence"] != expected
    assert json.loads(pipeline.run("predict", text, "--json", spec))["confidence"] == expected
    with connect(pipeline.store, pipeline.model, **setting) as live:
        assert live.predictions([text])[0].confidence == expected
        more = [event | {"label": "new"} for event in synthetic(90, start=600, ids=True)]
        expected = train("more", more)
        until(lambda: live.predictions([text])[0].confidence == expected, "it fits again")
