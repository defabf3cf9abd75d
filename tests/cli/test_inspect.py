import json
import shlex
from unittest.mock import Mock

import pytest
import redis

from stream_nb import Classifier
from stream_nb.api.model import Model
from stream_nb.cli import inspect
from stream_nb.errors import NoModel, Unavailable
from stream_nb.store import open_store, totals
from stream_nb.store.redis import reading
from tests.cli.running import EVENTS, lines, run, written
from tests.workers.waiting import until


@pytest.fixture
def where(redis_url, kafka, name):
    return ["--store", redis_url, "--model", name, "--kafka", kafka]


def test_it_shows_classes_strongest_features_quality_and_lag(tmp_path, kafka, name, where):
    def feed(events):
        run(
            "feed",
            written(tmp_path / "f", events),
            "--overrule",
            "--again",
            "--kafka",
            kafka,
            "--topic",
            name,
        )

    for _ in range(2):
        feed(EVENTS)
        run("learn", "--topic", name, "--exit-when-idle", *where)
    feed(EVENTS[:4])
    [report] = lines("inspect", "--json", *where)

    assert (report["classes"], report["lag"]) == ({"ham": 6, "spam": 6}, {name: 4})
    assert report["telling"]["ham"][0]["feature"] == "at"
    assert (report["quality"]["events"], report["quality"]["accuracy"]) == (6, 1.0)
    assert f"4 records in {name}" in run("inspect", *where).stdout


def test_a_number_is_looked_up_in_its_bin(tmp_path):
    model = Classifier(fields={"gain": "binned"})
    model.learn_one({"gain": 15_300}, "rich")
    model.save(path := tmp_path / "model.snb")

    assert "15000" in run("inspect", "--token", "15024", "--store", path).stdout


def test_a_token_comes_with_the_redis_command_that_gives_its_count(tmp_path, where):
    run("train", written(tmp_path / "f", EVENTS), *where[:4])
    shown = run("inspect", "--token", "At NOON", *where).stdout
    program, _, url, *command = shlex.split(shown.splitlines()[-1])

    assert (program, redis.Redis.from_url(url).execute_command(*command)) == (
        "redis-cli",
        b"2",
    )


def test_watch_follows_the_model(tmp_path, where, fork):
    run("train", written(tmp_path / "f", EVENTS[:2]), *where[:4])
    watcher = fork("inspect", "--watch", "--json", *where)
    watcher.says("\n")
    assert json.loads(watcher.log.splitlines()[0])["events"] == 2
    run("train", written(tmp_path / "f", EVENTS), *where[:4])
    until(lambda: json.loads(watcher.log.split("\n")[-2])["events"] == 6, "it shows six events")


def test_watch_outlasts_an_absent_store_and_broker(tmp_path, monkeypatch, capsys):
    run("train", written(tmp_path / "f", EVENTS), "--store", tmp_path / "model.snb")
    store = open_store(str(tmp_path / "model.snb"), "default", writable=False)
    replica = store.replica()
    answers = [Unavailable("no Redis"), replica, replica, NoModel("dropped")]
    monkeypatch.setattr(store, "replica", Mock(side_effect=answers))
    monkeypatch.setattr(inspect, "WATCH_SECONDS", 0)
    with pytest.raises(NoModel):
        inspect._watch(
            Model(store), Mock(ends=Mock(side_effect=[Unavailable("no Kafka"), {}])), json=True
        )

    shown, warned = capsys.readouterr()
    assert [json.loads(line)["lag"] for line in shown.splitlines()] == [None, {}]
    assert warned == "Waiting for the store: no Redis\nThe lag is unknown: no Kafka\n"


def test_a_missing_model_is_named(name, where):
    with pytest.raises(NoModel, match=name):
        run("inspect", *where)


def test_a_large_model_is_inspected_and_asked_without_being_loaded(tmp_path, where, monkeypatch):
    monkeypatch.setattr(totals, "LARGE", 10)
    run("train", written(tmp_path / "f", EVENTS), *where[:4])
    commands = [["inspect"], ["inspect", "--token", "noon"], ["predict", "free", "--explain"]]
    monkeypatch.setattr(reading, "load", Mock(side_effect=AssertionError("it was loaded")))
    in_part = [lines(*command, "--json", *where[:4]) for command in commands]

    monkeypatch.undo()
    whole = [lines(*command, "--json", *where[:4]) for command in commands]
    assert in_part == whole
    assert whole[2][0]["label"] == "spam"
