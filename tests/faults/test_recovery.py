"""The short form of the soak: every fault once, in a seeded order, with an audit after each."""

import time
from contextlib import closing

import pytest

from tests.faults.audit import Findings
from tests.faults.catalogue import plan
from tests.faults.redis_group import RedisGroup
from tests.faults.rig import BROKER, Rig
from tests.workers.pipeline import CLIENTS


@pytest.fixture(params=CLIENTS)
def rig(request, own_kafka, own_redis, tmp_path):
    with closing(Rig(own_kafka(BROKER), RedisGroup(own_redis), request.param, tmp_path)) as rig:
        yield rig
    print(rig.logs())


@pytest.mark.timeout(900)
def test_workers_recover_from_each_fault_with_nothing_lost_or_counted_twice(rig):
    rig.start_workers()
    for fault in plan(seed=CLIENTS.index(rig.client)):
        print(time.strftime("%T", time.gmtime()), fault.__name__)
        rig.until_more_is_learned()
        fault(rig)
        findings = rig.audit()
        assert findings == Findings(), f"after {fault.__name__}: {findings}"
    assert "Traceback" not in "".join(process.log for process in rig.processes)
