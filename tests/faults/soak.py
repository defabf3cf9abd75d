"""Strike a running pipeline with random faults, and check that nothing is lost or counted twice."""

import argparse
import itertools
import os
import random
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

from deploy.local import KafkaServer, RedisServer
from tests.faults.catalogue import plan
from tests.faults.memory import Memory
from tests.faults.redis_group import RedisGroup
from tests.faults.rig import BROKER, Rig
from tests.workers.pipeline import CLIENTS

FAULTS_PER_AUDIT = 20
LONGEST_LULL = 0.5  # seconds between two faults


def main() -> int:
    options = _options()
    for variable in [name for name in os.environ if name.startswith("STREAM_NB_")]:
        del os.environ[variable]  # They may name real servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="stream-nb-soak-"))
    print(f"Seed {options.seed}, {options.client}; logs in {directory}", flush=True)
    try:
        with _rig(directory, options.client) as rig:
            passed = soak(rig, options.seed, options.faults, options.events)
    except Exception:
        traceback.print_exc()
        passed = False
    if passed:
        shutil.rmtree(directory)
    print("PASSED" if passed else f"FAILED with --seed {options.seed}; see {directory}")
    return 0 if passed else 1


def soak(rig: Rig, seed: int, faults: int, events: int) -> bool:
    dice, memory, struck = random.Random(seed), Memory(rig), Counter[str]()
    started = time.monotonic()
    for number, fault in enumerate(plan(seed, faults), start=1):
        rig.traffic.top_up(events * number // faults)
        time.sleep(dice.uniform(0, LONGEST_LULL))
        print(f"{time.monotonic() - started:5.0f} s {number:4}. {fault.__name__}", flush=True)
        fault(rig)
        struck[fault.__name__] += 1
        memory.sample()
        if number % FAULTS_PER_AUDIT == 0 or number == faults:
            findings = rig.audit()
            print(f"{number} faults over {rig.traffic.sent:,} events: {findings}", flush=True)
            if any(findings):
                break
    print("\nFaults:", ", ".join(f"{name} {times}" for name, times in struck.most_common()))
    print(memory)
    print(f"{struck.total()} faults in {time.monotonic() - started:.0f} s: {findings}")
    return not any(findings) and memory.is_flat()


@contextmanager
def _rig(directory: Path, client: str) -> Iterator[Rig]:
    with ExitStack() as held:
        numbers = itertools.count()

        def start_redis(options: Sequence[object]) -> RedisServer:
            home = directory / f"redis-{next(numbers)}"
            return held.enter_context(RedisServer(home, options=options))

        kafka = held.enter_context(KafkaServer(directory / "kafka", properties=BROKER))
        rig = held.enter_context(closing(Rig(kafka, RedisGroup(start_redis), client, directory)))
        rig.start_workers()
        yield rig


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--events", type=int, default=10**6, help="at least; default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="of the faults; default: %(default)s")
    parser.add_argument("--client", choices=CLIENTS, default=CLIENTS[0])
    options = parser.parse_args()
    if options.faults < 1:
        parser.error("--faults must be at least 1")
    return options


if __name__ == "__main__":
    sys.exit(main())
