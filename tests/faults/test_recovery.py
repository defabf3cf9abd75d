"""The short form of the soak, on one broker: every fault once, and then an audit."""

import time
from contextlib import closing

import pytest

from tests.faults.audit import Findings
from tests.faults.catalogue import freeze_a_learner, plan, strike
from tests.faults.redis_group import RedisGroup
from tests.faults.rig import BROKER, CANDIDATE, MODEL, Rig, lone_broker_version
from tests.workers.pipeline import CLIENTS

WAYS = [*((client, True) for client in CLIENTS), ("confluent", False)]


@pytest.fixture(params=WAYS, ids=lambda way: way[0] + "-transactional" * way[1])
def rig(request, own_kafka, own_redis, tmp_path):
    client, transactional = request.param
    servers = [own_kafka(BROKER, version=lone_broker_version(transactional))], RedisGroup(own_redis)
    with closing(Rig(*servers, client, tmp_path, transactional=transactional)) as rig:
        yield rig
    print(rig.logs())


@pytest.mark.timeout(900)
def test_workers_recover_from_each_fault_with_nothing_lost_or_counted_twice(rig):
    rig.start_workers()
    faults = plan(seed=WAYS.index((rig.client, rig.transactional)))
    faults.remove(freeze_a_learner)
    strike(rig, faults, lambda fault: print(time.strftime("%T", time.gmtime()), fault.__name__))
    # Alone, since any other fault makes a learner rewind, and then it needs no guard on offsets.
    rig.until_workers_are_well()
    rig.promote(CANDIDATE)  # A Redis that lost writes may have undone the first promotion.
    freeze_a_learner(rig)
    assert rig.audit() == Findings()
    assert {model for model, _ in rig.auditor.predictions_by} == {MODEL, CANDIDATE}
    assert "Traceback" not in "".join(process.log for process in rig.processes)
