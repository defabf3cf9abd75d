"""Servers that outlive the command that started them: `up` and `down`."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from deploy.local.server import STOP_SECONDS, Server


@dataclass(frozen=True)
class Record:
    """A started server. Process ids get reused, so the start time is part of its identity."""

    pid: int
    started: str | None
    address: str

    @classmethod
    def load(cls, server: Server) -> Self | None:
        """The record of the process that runs in the server's directory, if one still does."""
        try:
            record = cls(**json.loads(_record_path(server).read_text()))
        except (FileNotFoundError, ValueError, TypeError):
            return None
        return record if record.alive else None

    @property
    def alive(self) -> bool:
        return self.started is not None and _start_time(self.pid) == self.started

    def end(self) -> None:
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            if self.alive:
                with suppress(ProcessLookupError):
                    os.kill(self.pid, signal_number)
            deadline = time.monotonic() + STOP_SECONDS
            while self.alive and time.monotonic() < deadline:
                time.sleep(0.05)


def up(servers: Sequence[Server]) -> None:
    """Start the servers that are not running: all of them or, after a failure, none."""
    stopped = []
    for server in servers:
        if record := Record.load(server):
            print(f"{server.name} is already running at {record.address}")
        else:
            server.check_port()
            stopped.append(server)

    with ExitStack() as undo:
        for server in stopped:
            undo.callback(server.stop)
            server.start(detach=True)
            record = Record(server.pid, _start_time(server.pid), server.address)
            _record_path(server).write_text(json.dumps(asdict(record)))
        undo.pop_all()
    for server in stopped:
        print(f"{server.name} is running at {server.address}; data and log in {server.directory}")


def down(servers: Sequence[Server]) -> None:
    """End the processes that `up` started, and no others. Their data stays."""
    for server in servers:
        if record := Record.load(server):
            record.end()
            print(f"{server.name} at {record.address} has stopped")
        else:
            print(f"{server.name} is not running from {server.directory}")
        _record_path(server).unlink(missing_ok=True)


def _record_path(server: Server) -> Path:
    return server.directory / "process.json"


def _start_time(pid: int) -> str | None:
    """When the process with this id began, or None if there is none or it is a zombie."""
    if sys.platform == "linux":
        try:
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            return None
        state, started = fields[0], f"{boot}+{fields[19]}"
    else:
        command = ("ps", "-o", "state=", "-o", "lstart=", "-p", str(pid))
        env = {**os.environ, "LC_ALL": "C", "TZ": "UTC"}
        output = subprocess.run(command, env=env, capture_output=True, text=True).stdout
        state, _, started = " ".join(output.split()).partition(" ")
    return started if started and not state.startswith("Z") else None
