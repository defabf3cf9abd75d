"""Downloads that are made once and shared by every checkout of this user."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache's directory `name`, which `fill` creates unless an earlier call completed it.

    Processes that ask at the same time wait for the first one.
    """
    directory = _root() / name
    complete = directory / ".complete"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(directory, ignore_errors=True)
            fill(directory)
            complete.touch()
    return directory


def _root() -> Path:
    default = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or default) / "stream-nb"
