import gc
import threading
import weakref
from types import SimpleNamespace

import pytest

from stream_nb import Classifier
from stream_nb.spec import Overrides
from stream_nb.store import open_store
from stream_nb.workers import loop
from stream_nb.workers.follower import Follower
from stream_nb.workers.monitor import Monitor
from tests.workers.waiting import until


@pytest.fixture(autouse=True)
def no_automatic_collections():
    gc.disable()
    yield
    gc.enable()


def test_a_model_that_was_replaced_is_freed_at_once(tmp_path):
    def save(*labels):
        model = Classifier()
        model.learn_many(["one", "two"], labels)
        model.save(tmp_path / "model.snb")

    save("a", "b")
    store = open_store(str(tmp_path / "model.snb"), "default", writable=False)
    follower = Follower(store, Overrides())
    follower.replica.predictor().warm_up(explain=True)
    tables = weakref.ref(follower.replica.tables)
    save("c", "d")
    until(lambda: "c" in follower.replica.tables.classes, "the new model")
    follower.close()
    assert tables() is None


def test_a_worker_that_makes_few_objects_still_collects_its_garbage(monkeypatch):
    class Batch:
        pass

    def step():
        batch = Batch()
        batch.cycle = batch
        batches.append(weakref.ref(batch))
        return len(batches) < 3

    monkeypatch.setattr(loop, "RECLAIM_SECONDS", 0)
    batches, worker = [], SimpleNamespace(step=step, caught_up=lambda: True, finish=lambda: None)
    loop.run(worker, Monitor("scorer", "model"), threading.Event(), exit_when_idle=True)
    assert [batch() for batch in batches[:2]] == [None, None]
