"""Measure speed beside the peers, on real Kafka and Redis. Run it on an otherwise idle machine."""

import argparse
import signal
import sys
import time
import traceback
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import report
from benchmarks.interfaces import interfaces
from benchmarks.large_model import large_model
from benchmarks.latency import latency
from benchmarks.learning import learning
from benchmarks.library import library
from benchmarks.one_at_a_time import one_at_a_time
from benchmarks.release import release
from benchmarks.results import Effort
from benchmarks.rig import Bench
from benchmarks.scoring import scoring
from benchmarks.tenants import tenants
from stream_nb.api.warm_up import warm_up

PARTS = {
    "library": ("The library, in bulk", library),
    "single": ("The library, one event at a time", one_at_a_time),
    "scoring": ("Scoring from topic to topic", scoring),
    "learning": ("Learning from a topic into Redis", learning),
    "release": ("Beside the last release", release),
    "large": ("A large model", large_model),
    "tenants": ("Many tenants", tenants),
    "latency": ("Latency", latency),
    "interfaces": ("Each feature through each interface", interfaces),
}
DATA = ("sms", "banking77", "20news", "elec2", "adult")


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--data", nargs="+", choices=DATA, help="in the parts that use several")
    parser.add_argument("--runs", type=int, default=3, help="runs behind each median (default: 3)")
    parser.add_argument("--quick", action="store_true", help="only check that it all works")
    parser.add_argument(
        "--against", type=Path, metavar="CHECKOUT", help="another version, in place of the release"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument("--chart", metavar="PATH", help="also draw the end-to-end rates")
    return parser.parse_args()


def main():
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    effort = Effort(1, 0.02, is_quick=True) if options.quick else Effort(options.runs)
    results, charted, failed = [], [], []
    with threadpool_limits(1), Bench(effort, options.data, options.against) as bench:
        warm_up()
        for part in options.only:
            (title, measure), started, first = PARTS[part], time.monotonic(), len(results)
            try:
                results += measure(bench)
            except Exception:  # What this part has measured stands, and so do the other parts.
                traceback.print_exc()
                failed.append(part)
            print(f"{part} took {time.monotonic() - started:.0f} s", file=sys.stderr)
            if part in ("scoring", "learning"):
                charted += results[first:]
            if not options.json:
                print(f"## {title}\n\n{report.markdown(results[first:])}\n", flush=True)
    if options.json:
        print(report.as_json(results))
    if options.chart:
        report.chart(charted, options.chart)
    sys.exit(f"These parts failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
