from contextlib import closing

import pytest

from stream_nb.learning import sample
from stream_nb.store.redis import RedisStore
from stream_nb.workers.monitor import Monitor
from stream_nb.workers.upkeep import Upkeep
from tests.learning.helpers import teacher_of
from tests.store.servers import admin


def labels(numbers, classes):
    return [({"id": n, "text": f"w{n} cue{n % 4}"}, classes[n % len(classes)]) for n in numbers]


@pytest.fixture
def ahead_of_a_snapshot(own_redis):
    """Give a teacher, and a call that makes its Redis lose the last 300 labels unnoticed."""
    server = own_redis(("--appendonly", "no", "--save", ""))
    with closing(RedisStore(server.url, "model")) as store:
        teacher = teacher_of(store)
        teacher.teach(*labels(range(300), "ab"))
        with closing(admin(server)) as redis:
            redis.save()
        teacher.teach(*labels(range(300, 600), "abc"))

        def roll_back():
            server.kill()
            server.start()

        yield teacher, roll_back


def test_measuring_the_ledger_outlasts_a_redis_that_has_just_lost_writes(ahead_of_a_snapshot):
    teacher, roll_back = ahead_of_a_snapshot
    roll_back()
    Upkeep(teacher.trainer, None, Monitor("learner", "model")).measure()
    assert teacher.trainer.replica.tables.classes == {"a": 150, "b": 150}


@pytest.mark.parametrize(("owner", "step"), [(sample.LabelNumbers, "read"), (sample, "_lowest")])
def test_a_fit_outlasts_a_redis_that_loses_writes_between_reads(
    ahead_of_a_snapshot, monkeypatch, owner, step
):
    (teacher, roll_back), take = ahead_of_a_snapshot, getattr(owner, step)
    with monkeypatch.context() as patched:
        patched.setattr(owner, step, lambda *given: roll_back() or take(*given))
        teacher.trainer.fitter.settle()
    teacher.trainer.fitter.settle()
    assert teacher.trainer.replica.calibration.classes == {"a": 150, "b": 150}
