"""The life of a server process: start, wait until ready, stop, kill."""

import re
import subprocess
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Self

from deploy.local.errors import LaunchError
from deploy.local.ports import HOST, free_port, is_free

START_SECONDS = 120
STOP_SECONDS = 30


class Server(ABC):
    """A server on loopback. Its data and its log live in `directory`, and outlast a restart."""

    name: ClassVar[str]
    # Readiness is read from the log, which works whatever TLS or passwords guard the port.
    ready_line: ClassVar[re.Pattern[bytes]]

    def __init__(self, directory: str | Path, port: int | None = None) -> None:
        self.directory = Path(directory).absolute()
        self.port = port or free_port()
        self.log = self.directory / "server.log"
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        if self._process is None:
            raise LaunchError(f"{self.name} has not been started.")
        return self._process.pid

    def start(self, *, detach: bool = False) -> Self:
        """Return once the server accepts clients. A detached one gets no terminal signals."""
        if self.running:
            return self
        self.check_port()
        self.directory.mkdir(parents=True, exist_ok=True)
        command = self._prepare()
        with self.log.open("ab") as log:
            log_start = log.tell()
            self._process = subprocess.Popen(
                command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=detach,
            )
        try:
            self._wait_until_ready(log_start)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        """Shut down cleanly, and by force if that takes too long."""
        if self._process is None:
            return
        self._process.terminate()
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        """End at once, as in a crash."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def check_port(self) -> None:
        """Refuse a port on which something else listens."""
        if not is_free(self.port):
            raise LaunchError(f"{self.name} can't start: another program is using {self.address}.")

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Write the files that the server needs, and return its command line."""

    def _wait_until_ready(self, log_start: int) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.running and time.monotonic() < deadline:
            if self.ready_line.search(self.log.read_bytes(), log_start):
                return
            time.sleep(0.02)
        problem = f"was not ready in {START_SECONDS} s" if self.running else "exited on start"
        tail = self.log.read_bytes()[log_start:][-3000:].decode(errors="replace").strip()
        raise LaunchError(f"{self.name} {problem}. {self.log} ends:\n{tail}")
