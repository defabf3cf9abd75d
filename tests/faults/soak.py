"""Strike a running pipeline with random faults, and check that nothing is lost or counted twice."""

import argparse
import itertools
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from deploy.local import KafkaCluster, KafkaServer, RedisServer
from tests.faults.catalogue import Fault, plan, strike
from tests.faults.memory import Memory
from tests.faults.redis_group import RedisGroup
from tests.faults.rig import BROKER, Rig, lone_broker_version
from tests.workers.pipeline import CLIENTS

FAULTS_PER_AUDIT = 100
LONGEST_LULL = 0.5  # seconds between two faults of a lane
FULL = {"faults": 1000, "events": 10**7, "brokers": 3, "transactional": True}


def main() -> int:
    options = _options()
    for variable in [name for name in os.environ if name.startswith("STREAM_NB_")]:
        del os.environ[variable]  # They may name real servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="stream-nb-soak-"))
    print(f"Seed {options.seed}, {options.client}; logs in {directory}", flush=True)
    try:
        with _rig(directory, options) as rig:
            passed = soak(rig, options.seed, options.faults, options.events)
    except Exception:
        traceback.print_exc()
        passed = False
    if passed:
        shutil.rmtree(directory)
    print("PASSED" if passed else f"FAILED with --seed {options.seed}; see {directory}")
    return 0 if passed else 1


def soak(rig: Rig, seed: int, faults: int, events: int) -> bool:
    memory, struck, planned = Memory(rig), Counter[str](), plan(seed, faults)
    numbers, started = itertools.count(1), time.monotonic()
    output = sys.stdout  # A command that runs in this process replaces it for a moment.

    def before(fault: Fault) -> None:
        rig.until_backlog_is_small()
        number = next(numbers)
        rig.traffic.top_up(events * number // faults)
        time.sleep(rig.dice.uniform(0, LONGEST_LULL))
        now = f"{time.strftime('%T', time.gmtime())} {time.monotonic() - started:5.0f} s"
        print(f"{now} {number:4}. {fault.__name__}\n", end="", file=output, flush=True)
        struck[fault.__name__] += 1
        memory.sample()

    for first in range(0, faults, FAULTS_PER_AUDIT):
        strike(rig, planned[first : first + FAULTS_PER_AUDIT], before)
        rig.traffic.top_up(events * struck.total() // faults)
        findings = rig.audit()
        print(f"{struck.total()} faults over {rig.traffic.sent:,} events: {findings}", flush=True)
        if any(findings):
            break
    print("\nFaults:", _listed(struck))
    print("Changes to rows:", _listed(rig.traffic.changes))
    print("Predictions by model and epoch:", _listed(rig.auditor.predictions_by))
    print(memory)
    print(f"{struck.total()} faults in {time.monotonic() - started:.0f} s: {findings}")
    crashed = [process.name for process in rig.processes if "Traceback" in process.log]
    print("Logs with a traceback:", ", ".join(crashed) or "none")
    return not any(findings) and not crashed and memory.is_flat()


def _listed(counts: Counter) -> str:
    return ", ".join(f"{name} {times:,}" for name, times in counts.most_common())


@contextmanager
def _rig(directory: Path, options: argparse.Namespace) -> Iterator[Rig]:
    with ExitStack() as held:
        numbers = itertools.count()

        def start_redis(options: Sequence[object]) -> RedisServer:
            home = directory / f"redis-{next(numbers)}"
            return held.enter_context(RedisServer(home, options=options))

        if options.brokers == 1:
            version = lone_broker_version(options.transactional)
            broker = KafkaServer(directory / "kafka", properties=BROKER, version=version)
            brokers = [held.enter_context(broker)]
        else:
            cluster = KafkaCluster(directory / "kafka", BROKER).start()
            held.callback(cluster.kill)
            brokers = list(cluster.nodes.values())
        servers = brokers, RedisGroup(start_redis)
        rig = Rig(*servers, options.client, directory, transactional=options.transactional)
        held.enter_context(closing(rig))
        rig.start_workers()
        yield rig


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--events", type=int, default=10**6, help="at least; default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="of the faults; default: %(default)s")
    parser.add_argument("--client", choices=CLIENTS, default="confluent")
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=1)
    parser.add_argument("--transactional", action="store_true", help="and allow no repeats")
    parser.add_argument(
        "--full", action="store_true", help="1,000 faults, 10M events, 3 brokers, transactions"
    )
    if parser.parse_args().full:
        parser.set_defaults(**FULL)
    options = parser.parse_args()
    if options.faults < 1:
        parser.error("--faults must be at least 1")
    return options


if __name__ == "__main__":
    sys.exit(main())
