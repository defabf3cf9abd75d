import json
from contextlib import closing
from unittest.mock import Mock

import pytest

from stream_nb import Classifier, connect
from stream_nb.errors import StreamNBError
from stream_nb.spec import Overrides
from stream_nb.store import open_store
from stream_nb.workers.follower import Follower
from tests.workers.oracle import synthetic, write_events
from tests.workers.waiting import until

FIRST = synthetic(600, ids=True)


def test_a_model_saved_over_the_one_in_use_takes_over_once_it_loads(tmp_path, monkeypatch, caplog):
    def save(*labels):
        model = Classifier()
        model.learn_many(["one", "two"], labels)
        model.save(tmp_path / "model.snb")

    save("a", "b")
    store = open_store(str(tmp_path / "model.snb"), "default", writable=False)
    with closing(Follower(store, Overrides())) as follower:
        monkeypatch.setattr(follower, "_prepare", Mock(side_effect=StreamNBError("no encoder")))
        save("c", "d")
        follower.refresh()
        assert (follower.problem, follower.replica.tables.labels) == ("no encoder", ["a", "b"])
        monkeypatch.undo()
        follower.refresh()
        assert (follower.problem, follower.replica.tables.labels) == (None, ["c", "d"])
    assert caplog.text.count("the model was replaced") == 1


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
