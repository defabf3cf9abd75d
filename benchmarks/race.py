"""Time worker processes on backlogs, taking turns so that all meet the same conditions."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field

from benchmarks.results import Run
from benchmarks.rig import cpu_seconds

WARM_UP = 500, 2000  # events: the first includes start-up, and the second gives a rough rate
RUN_SECONDS = 2.5
MOST_BYTES = 60_000_000  # in one backlog


@dataclass
class Contender:
    name: str
    command: list
    topic: str
    records: Iterator
    done: Callable[[], int]  # how many events it has finished
    also_charged: tuple = ()  # other processes whose CPU time counts
    conditions: Callable[[], AbstractContextManager] = nullcontext
    runs: list = field(default_factory=list)


def race(rig, contenders, runs, event_bytes):
    """Fill each contender's `runs`. A backlog is sized to keep it busy for a few seconds."""
    with ExitStack() as held:
        entrants = []
        for contender in contenders:
            process = held.enter_context(rig.running(contender.command))
            rig.send(contender.topic, contender.records, WARM_UP[0])
            rig.until(lambda contender=contender: contender.done() >= WARM_UP[0])
            entrants.append([contender, process, _run(rig, contender, process, WARM_UP[1])])
        for turn in range(runs + 1):
            for entrant in entrants:
                contender, process, last = entrant
                rate = last.events / max(last.cpu_seconds, 0.01)
                events = max(int(min(RUN_SECONDS * rate, MOST_BYTES / event_bytes)), 100)
                entrant[2] = _run(rig, contender, process, events)
                if turn:  # The first turn only settles the size.
                    contender.runs.append(entrant[2])


def _run(rig, contender, process, events):
    """Hold the process still while its backlog is written, then time it on that."""
    goal, charged = contender.done() + events, [process, *contender.also_charged]
    process.suspend()
    rig.send(contender.topic, contender.records, events)
    with contender.conditions():
        started, cpu = time.perf_counter(), cpu_seconds(charged)
        process.resume()
        rig.until(lambda: contender.done() >= goal)
        return Run(events, time.perf_counter() - started, cpu_seconds(charged) - cpu)
