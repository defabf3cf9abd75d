"""The console's reading of real scorers' metrics is in test_page_teaching.py."""

import threading
from contextlib import closing

import pytest
from prometheus_client import Counter

from deploy.local import free_port
from stream_nb.console.drift import DriftPoller
from stream_nb.errors import StreamNBError
from stream_nb.workers.monitor import NOVELTIES, BatchHistogram, Monitor, serving
from tests.console.helpers import eventually


def test_drift_is_that_of_the_latest_events(monkeypatch):
    monkeypatch.setattr("stream_nb.console.drift.POLL_SECONDS", 0.02)
    monitor, labels = Monitor("scorer", "live"), {"role": "scorer", "model": "live"}
    novelty = BatchHistogram("stream_nb_novelty", "", NOVELTIES)
    made = Counter("stream_nb_predictions", "", [*labels, "class"], registry=monitor.registry)
    monitor.registry.register(
        type("Novelty", (), {"collect": lambda _: [novelty.family(labels)]})()
    )

    collect, counting = monitor.registry.collect, threading.Lock()

    def collect_between_batches():
        with counting:
            return list(collect())

    def score(label, novelties):
        with counting:
            novelty.observe(novelties, 1)
            made.labels(*labels.values(), label).inc(len(novelties))

    monkeypatch.setattr(monitor.registry, "collect", collect_between_batches)
    score("ham", [0.5] * 950 + [0.99] * 50)
    port, away = free_port(), f"127.0.0.1:{free_port()}"
    with (
        serving(monitor, "127.0.0.1", port),
        closing(DriftPoller([f"127.0.0.1:{port}", away], lambda: ["live"])) as watched,
    ):
        drift = eventually(watched.drift, lambda drift: drift.events)
        assert (drift.events, drift.seconds, drift.silent) == (1000, None, [away])
        assert (drift.novel, drift.is_drifting) == (0.05, False)
        score("spam", [0.5] * 100 + [0.99] * 100)
        drift = eventually(watched.drift, lambda drift: drift.seconds and drift.is_drifting)
        assert (drift.events, drift.novel, drift.classes) == (200, 0.5, {"spam": 1})


@pytest.mark.parametrize("address", ["ftp://127.0.0.1", "http://me:secret@127.0.0.1:1", ""])
def test_an_address_must_be_plain_http(address):
    with pytest.raises(StreamNBError, match="HOST:PORT"):
        DriftPoller([address], list)
