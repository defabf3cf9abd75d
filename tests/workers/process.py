"""A worker as a process of its own, watched through its log and its endpoints."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from http.client import HTTPConnection
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from deploy.local import free_port
from tests.workers.waiting import PATIENCE_SECONDS, until

CHECKOUT = Path(__file__).parents[2]


class Process:
    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self.name, self._log, self._port = log.stem, log, free_port()
        self.may_exit = False
        command = [sys.executable, "-m", "stream_nb", *arguments, f"--metrics-port={self._port}"]
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                command,
                cwd=CHECKOUT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    @property
    def log(self) -> str:
        return self._log.read_text()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def pid(self) -> int:
        return self._process.pid

    def check(self) -> None:
        assert self.running or self.may_exit, f"{self.name} exited:\n{self.log[-2000:]}"

    def says(self, text: str) -> None:
        """Wait for some text in the log."""
        until(lambda: not self.running or text in self.log, f"{self.name} says {text!r}")
        assert text in self.log, f"{self.name} exited:\n{self.log[-2000:]}"

    def started(self) -> None:
        self.says(" into ")

    def get(self, path: str) -> tuple[int, str]:
        connection = HTTPConnection("127.0.0.1", self._port, timeout=PATIENCE_SECONDS)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def metric(self, name: str, **labels: str) -> float:
        [value] = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return value

    def wait(self) -> int:
        """Give the exit status."""
        self.may_exit = True
        return self._process.wait(PATIENCE_SECONDS)

    def terminate(self) -> int:
        self.may_exit = True
        self._process.terminate()
        return self.wait()

    def kill(self) -> None:
        self.may_exit = True
        self._process.kill()
        self.wait()
