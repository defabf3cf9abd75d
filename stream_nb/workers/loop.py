"""Run a worker until it is told to stop, waiting out servers and keeping its memory in bounds."""

import ctypes
import gc
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from stream_nb.errors import Unavailable
from stream_nb.pacing import Throttle
from stream_nb.workers.monitor import Monitor

log = logging.getLogger(__name__)

OBJECTS_PER_COLLECTION = 50_000  # A batch makes many short-lived objects, and almost no cycles.

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Only glibc has it.

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0
RECLAIM_SECONDS = 5.0


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Have Python look for garbage seldom, and never among the objects that exist already."""
    usual = gc.get_threshold()
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*usual)


def _reclaim() -> None:
    """Free the batches that old exceptions still hold, and give free pages back to the system.

    Otherwise each of a Kafka client's threads keeps as much as it took in its largest backlog.
    """
    gc.collect()
    if _malloc_trim:
        _malloc_trim(0)


class Worker(Protocol):
    def step(self) -> bool:
        """Do one batch. Tell whether there may be more to do at once."""

    def caught_up(self) -> bool: ...

    def recover(self) -> None:
        """Go back to the last safe point, after a step failed because a server was away."""

    def finish(self) -> None:
        """Make the work done so far safe, before exiting."""


@_rare_collections()
def run(worker: Worker, monitor: Monitor, stop: threading.Event, *, exit_when_idle: bool) -> None:
    pause, failed, in_doubt = FIRST_PAUSE, False, False
    reclaiming = Throttle(RECLAIM_SECONDS)
    while not stop.is_set():
        if reclaiming.due():
            _reclaim()
        try:
            if failed:
                worker.recover()
            is_busy = worker.step()
            is_done = not is_busy and (exit_when_idle or in_doubt) and worker.caught_up()
            if is_done and exit_when_idle:
                worker.finish()
                return
        except Unavailable as error:
            monitor.failed(error)
            stop.wait(pause)
            pause, failed, in_doubt = min(2 * pause, LONGEST_PAUSE), True, True
        else:
            # An empty poll just after a rewind does not show that the trouble has passed.
            failed, in_doubt = False, in_doubt and not (is_busy or is_done)
            monitor.stepped(in_doubt=in_doubt)
            pause = pause if in_doubt else FIRST_PAUSE
    try:
        if not failed:
            worker.finish()
    except Unavailable as error:
        log.warning("%s; the next start goes on from the last stored position", error)


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """Let SIGTERM or Ctrl-C finish the batch in hand. A second one ends the process at once."""
    stop = threading.Event()

    def ask_to_stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # The interrupted code may hold the event's lock, so another thread sets it.
        threading.Thread(target=stop.set).start()

    before = {s: signal.signal(s, ask_to_stop) for s in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
