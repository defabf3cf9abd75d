from unittest.mock import Mock

import pytest

from stream_nb.store.memory import MemoryStore
from stream_nb.workers.learner.upkeep import Upkeep
from stream_nb.workers.monitor import Monitor
from tests.learning.helpers import teacher_of


@pytest.mark.parametrize(("megabytes", "warnings"), [(0.003, 1), (1, 0)])
def test_a_full_ledger_is_warned_of_once(caplog, megabytes, warnings):
    teacher = teacher_of(MemoryStore(), corrections_mb=megabytes)
    teacher.teach(*(({"id": n, "text": "free"}, "spam") for n in range(30)))
    upkeep = Upkeep(teacher.trainer, Mock(ends=dict), Monitor("learner", "default"))
    upkeep.step(idle=True)
    upkeep.finish()
    assert caplog.text.count("raise `corrections_mb`") == warnings
    assert caplog.text.count("events learned in the last 0:00:") == warnings
