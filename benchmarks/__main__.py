"""Measure speed beside the peers, on real Kafka and Redis. Run it on an otherwise idle machine."""

import argparse
import signal
import sys

from threadpoolctl import threadpool_limits

from benchmarks import in_process, report, throughput
from benchmarks.data import Dataset
from benchmarks.large_model import large_model
from benchmarks.latency import latency
from benchmarks.rig import rig

PARTS = ("library", "vocabulary", "scoring", "learning", "latency", "large")
DATA = ("sms", "banking77", "20news")


def measure(part, datasets, runs):
    short = [data for data in datasets if data.name != "20news"]
    if part == "library":
        for data in datasets:
            yield from in_process.library(data, runs)
    elif part == "vocabulary":
        for data in short:
            yield from in_process.vocabulary(data, runs)
    elif part == "large":
        with rig() as servers:
            yield from large_model(servers)
    else:
        work = {"scoring": throughput.scoring, "learning": throughput.learning, "latency": latency}
        for data in short if part == "latency" else datasets:
            with rig() as servers:
                yield from work[part](servers, data, runs)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--runs", type=int, default=3, help="runs behind each median (default: 3)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument("--chart", metavar="PATH", help="also draw the end-to-end rates")
    options = parser.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    datasets, results = list(map(Dataset, options.data)), []
    with threadpool_limits(1):
        for part in options.only:
            print(f"Measuring: {part}", file=sys.stderr)
            results += measure(part, datasets, options.runs)
    print(report.as_json(results) if options.json else report.markdown(results))
    if options.chart:
        report.chart(results, options.chart)


if __name__ == "__main__":
    main()
