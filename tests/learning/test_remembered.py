import pytest

from stream_nb.errors import NoModel
from stream_nb.learning.remembered import Remembered, recall, remember
from stream_nb.store import protocol
from stream_nb.store.protocol import REMEMBERED
from tests.store.helpers import create

SCORED = Remembered({"id": "t-81", "text": "free"}, ("spam", 0.9))


def test_an_event_is_remembered_for_its_duration_without_a_new_version(reach, monkeypatch):
    store = create(reach(), remember="1h")
    spec, later = store.replica().spec, protocol.now() + 2 * 3_600_000
    remember(store, spec, {"t-81": SCORED.text()})
    assert recall(reach(), spec, ["t-81", "t-82"]) == {"t-81": SCORED}
    assert store.replica().version == 1

    monkeypatch.setattr(protocol, "now", lambda: later)
    assert recall(store, spec, ["t-81"]) == {}
    remember(store, spec, {"t-82": SCORED.text()})
    assert store.size(REMEMBERED) == 1


def test_remembered_events_stay_within_their_cap(reach):
    store = create(reach(), remember="1h", remember_mb=0.1)
    remember(store, store.replica().spec, {f"{n:04}": SCORED.text() for n in range(5000)})
    assert store.size(REMEMBERED) == 100_000 // protocol.shelf_bytes({"0000": SCORED.text()})


def test_nothing_is_remembered_for_a_model_that_is_gone(reach):
    store = create(reach(), remember="1h")
    spec = store.replica().spec
    store.drop()
    with pytest.raises(NoModel):
        remember(store, spec, {"t-81": SCORED.text()})
    assert store.tables() == set()
