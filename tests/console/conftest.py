import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pytest
from playwright.sync_api import Page, expect, sync_playwright

from deploy.local import free_port
from tests.console.helpers import PATIENCE, client_of, eventually, saved
from tests.servers import require_program


class Started(NamedTuple):
    process: subprocess.Popen
    log: Path

    @property
    def url(self) -> str:
        """Wait for `serve` to say where it listens."""
        said = eventually(self.log.read_text, lambda log: "http" in log or self.process.poll())
        found = re.search(r"serving \S+ at (http\S+)", said)
        assert found, said
        return found[1]


@pytest.fixture(scope="session")
def model_file(tmp_path_factory) -> Path:
    return saved(tmp_path_factory.mktemp("console") / "model.snb")


@pytest.fixture(scope="module")
def client(model_file):
    with client_of(model_file) as client:
        yield client


@pytest.fixture
def no_kafka() -> str:
    return f"127.0.0.1:{free_port()}"


@pytest.fixture
def start(tmp_path) -> Iterator[Callable[..., Started]]:
    """Run a `stream-nb` command in the background: `start("serve", ..., VARIABLE="value")`."""
    started: list[Started] = []

    def run(*arguments: object, **variables: str) -> Started:
        log = tmp_path / f"{len(started)}.log"
        command = [sys.executable, "-m", "stream_nb", *map(str, arguments)]
        with log.open("w") as file:
            process = subprocess.Popen(
                command, stdout=file, stderr=file, env=os.environ | variables
            )
        started.append(Started(process, log))
        return started[-1]

    yield run
    for process, _ in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def browser():
    program = require_program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program,
            chromium_sandbox=os.geteuid() != 0,
            args=["--disable-background-networking"],
        )


@pytest.fixture
def page(browser) -> Iterator[Page]:
    """A tab in which no script may fail, and nothing may break the Content-Security-Policy."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    yield page
    page.close()
    assert not faults
