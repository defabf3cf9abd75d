"""What a test does when a server or program can't be had: it skips, or fails under CI."""

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar

import pytest

from deploy.local import Missing
from deploy.local.server import Server

S = TypeVar("S", bound=Server)


def unavailable(reason: str) -> NoReturn:
    """End a test that can't run here. In CI a skip would pass unseen, so there it fails."""
    if os.environ.get("CI", "").lower() in {"true", "1"}:
        pytest.fail(f"CI must run this test, but: {reason}", pytrace=False)
    pytest.skip(f"NOT TESTED: {reason}")


def require_program(*names: str) -> str:
    """The path of a program that goes by any of these names."""
    for name in names:
        if path := shutil.which(name):
            return path
    unavailable(f"{' or '.join(names)} is not on PATH.")


@contextmanager
def running(server: S) -> Iterator[S]:
    """Start a server whose data nobody needs afterwards."""
    try:
        server.start()
    except Missing as reason:
        unavailable(str(reason))
    try:
        yield server
    finally:
        server.kill()


@contextmanager
def frozen(server: Server) -> Iterator[None]:
    """Begin once every thread has stopped. After the signal alone, one may still answer."""
    os.kill(server.pid, signal.SIGSTOP)
    try:
        os.waitpid(server.pid, os.WUNTRACED)
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)
