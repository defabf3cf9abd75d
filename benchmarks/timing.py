"""Time work in this process."""

import gc
import time

from benchmarks.results import Run

LONG_SECONDS = 2  # A run that takes this long is steady, and is not repeated.


def timed(work, events):
    """Give a `Run`, and what the work gave."""
    gc.freeze()  # Nobody pays for collections that walk the data sets.
    started, cpu = time.perf_counter(), time.process_time()
    result = work()
    run = Run(events, time.perf_counter() - started, time.process_time() - cpu)
    gc.unfreeze()
    return run, result


def in_turns(works, events, turns):
    """Time each of `{name: work}` in turn. Gives the runs of each, and its last result."""
    runs, results = {name: [] for name in works}, {}
    gc.collect()
    for _ in range(turns):
        for name, work in works.items():
            if sum(run.cpu_seconds for run in runs[name]) < LONG_SECONDS:
                results.pop(name, None)
                run, results[name] = timed(work, events)
                runs[name].append(run)
    return runs, results
