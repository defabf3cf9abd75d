"""Time limits on client calls that have none of their own, such as a TLS handshake."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import TypeVar

from stream_nb.errors import StreamNBError

T = TypeVar("T")

CLOSE_SECONDS = 3.0


def within(seconds: float, call: Callable[[], T]) -> T:
    """Return the call's result, or raise `TimeoutError` and leave it running.

    The thread is a daemon: an executor's would keep the process from exiting.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, name="kafka-call", daemon=True).start()
    return outcome.result(seconds)


def close_promptly(close: Callable[[], None]) -> None:
    """Give a client a moment to part from the broker, which may be away."""
    with suppress(TimeoutError, StreamNBError):
        within(CLOSE_SECONDS, close)
