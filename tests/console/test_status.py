import threading
from contextlib import closing

import pytest
from msgspec.structs import replace

from stream_nb.console.pace import Pace
from stream_nb.errors import Unavailable
from stream_nb.learning.overview import Overview
from stream_nb.store import open_store
from stream_nb.store.protocol import OFFSETS, TOPICS, Write
from tests.console.helpers import client_of, eventually, saved


def status_when(client, holds):
    return eventually(lambda: client.get("/api/status").json(), holds)


@pytest.fixture
def fed_from_a_topic(tmp_path):
    path = saved(tmp_path / "model.snb")
    with closing(open_store(str(path), "default", writable=True)) as store:
        store.write(Write(put={TOPICS: {"labels": "id"}, OFFSETS: {"labels:0": "5"}}))
    return path


def test_the_lag_is_unknown_while_kafka_hangs_or_fails(fed_from_a_topic):
    asked, answering, failing = threading.Event(), threading.Event(), threading.Event()

    def ends(topics):
        asked.set()
        answering.wait()
        if failing.is_set():
            raise Unavailable("Kafka is away")
        return {"labels:0": 12, "labels:1": 3}

    with client_of(fed_from_a_topic, ends=ends) as client:
        asked.wait()
        status = client.get("/api/status").json()
        assert (status["overview"]["events"], status["overview"]["lag"]) == (5, None)
        answering.set()
        status = status_when(client, lambda status: status["overview"]["lag"])
        assert status["overview"]["lag"] == {"labels": 10}
        failing.set()
        status = status_when(client, lambda status: status["lag_problem"] == "Kafka is away")
        assert status["overview"]["lag"] is None


def test_the_status_shows_the_spec_in_use(model_file):
    with client_of(model_file, variant="bernoulli") as client:
        assert client.get("/api/status").json()["overview"]["spec"]["variant"] == "bernoulli"


def test_the_pace_follows_files_and_windowed_topics(model_file):
    with closing(open_store(str(model_file), "default", writable=False)) as store:
        overview = Overview.of(store, store.replica())
    pace = Pace()
    pace.note(replace(overview, events=100), at=0)
    assert pace.rate is None
    pace.note(replace(overview, events=120), at=2)
    pace.note(replace(overview, events=130, offsets={"labels:0": 9000}), at=3)
    pace.note(replace(overview, events=130, offsets={"labels:0": 9050}), at=4)
    pace.note(replace(overview, events=60, offsets={"labels:0": 9050}), at=5)
    assert (pace.history, pace.rate) == ([10, 10, 50, 0], 16)
