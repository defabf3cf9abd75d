"""Time worker processes on backlogs, taking turns so that all meet the same conditions."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field

from benchmarks.results import Run
from benchmarks.rig import cpu_seconds

WARM_UP = 300  # events, which include start-up and are enough for a fit
MOST_BYTES = 60_000_000  # in one backlog
CLOCK_TICK = 0.01  # of a process's CPU time


@dataclass
class Contender:
    name: str
    command: list
    topic: str
    records: Iterator
    done: Callable[[], int]  # how many events it has finished
    also_charged: tuple = ()  # other processes whose CPU time counts
    conditions: Callable[[], AbstractContextManager] = nullcontext
    whole: int | None = None  # the length of a stream that is read once, and not repeated
    backlog: int | None = None  # events in a run; otherwise found by trying
    runs: list = field(default_factory=list)
    memory: int = 0  # resident bytes, after its last run


def race(rig, contenders, event_bytes, turns=None):
    """Fill each contender's `runs`. A backlog is sized to last about `effort.seconds`."""
    turns, most = turns or rig.effort.runs, int(MOST_BYTES / event_bytes)
    with ExitStack() as held:
        processes = [held.enter_context(rig.running(c.command)) for c in contenders]
        entrants = list(zip(contenders, processes, strict=True))
        for contender in contenders:
            rig.send(contender.topic, contender.records, WARM_UP)
        for contender in contenders:
            rig.until(lambda contender=contender: contender.done() >= WARM_UP)
        sizes = [_backlog(rig, *entrant, turns, most) for entrant in entrants]
        for _ in range(turns):
            for (contender, process), events in zip(entrants, sizes, strict=True):
                contender.runs.append(_run(rig, contender, process, events))
                contender.memory = process.memory_info().rss
    for contender in contenders:
        if contender.whole:  # Its runs are parts of one job, and get slower as the model grows.
            contender.runs = [Run(*map(sum, zip(*contender.runs, strict=True)))]


def _backlog(rig, contender, process, turns, most):
    if contender.whole:
        return (contender.whole - WARM_UP) // turns
    if contender.backlog:
        return contender.backlog
    events = WARM_UP
    while True:
        run = _run(rig, contender, process, events)
        fitting = min(int(events * rig.effort.seconds / run.cpu_seconds), most)
        if fitting < 8 * events:
            return max(fitting, WARM_UP)
        events *= 8


def _run(rig, contender, process, events):
    """Hold the process still while its backlog is written, then time it on that."""
    goal, charged = contender.done() + events, [process, *contender.also_charged]
    process.suspend()
    rig.send(contender.topic, contender.records, events)
    with contender.conditions():
        started, cpu = time.perf_counter(), cpu_seconds(charged)
        process.resume()
        rig.until(lambda: contender.done() >= goal)
        spent = max(cpu_seconds(charged) - cpu, CLOCK_TICK)
        return Run(events, time.perf_counter() - started, spent)
