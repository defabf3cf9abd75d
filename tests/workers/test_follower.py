from contextlib import closing

from stream_nb import Classifier
from stream_nb.spec import Overrides
from stream_nb.store import open_store
from stream_nb.workers.follower import Follower
from tests.workers.waiting import until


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
