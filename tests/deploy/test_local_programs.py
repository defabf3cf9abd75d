"""Programs are found, or installed once; a test without its program is never passed over in CI."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from deploy.local import Missing, programs
from deploy.local.cache import cached
from tests.servers import require_program


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("program", "banner"),
    [
        ("java", 'openjdk version "17.0.9" 2023-10-17'),
        ("java", 'openjdk version "21" 2023-09-19'),
        ("redis-server", "Redis server v=7.0.15 sha=00000000:0"),
    ],
)
def test_a_recent_program_on_the_path_is_used(tmp_path, program, banner):
    path = script(tmp_path / program, f"echo '{banner}'")
    assert programs.find(program) == path


@pytest.mark.parametrize(
    ("program", "banner"),
    [("java", 'java version "1.8.0_392"'), ("redis-server", "Redis server v=6.2.14")],
)
def test_an_old_program_is_refused(tmp_path, program, banner):
    path = script(tmp_path / program, f"echo '{banner}'")
    with pytest.raises(Missing, match=f"{path} is too old"):
        programs.find(program)


def test_a_failed_installation_is_explained(tmp_path):
    script(tmp_path / "micromamba", "echo 'no space left'; exit 1")
    with pytest.raises(Missing, match="micromamba failed: no space left"):
        programs.find("mvn")


def test_simultaneous_callers_fill_the_cache_once():
    fills = []

    def fill(directory):
        time.sleep(0.1)
        directory.mkdir()
        fills.append(directory)

    with ThreadPoolExecutor(4) as pool:
        directories = set(pool.map(lambda _: cached("jars", fill), range(4)))
    assert fills == list(directories)


def test_half_a_download_is_discarded():
    def fail(directory):
        (directory / "half").mkdir(parents=True)
        raise Missing("the connection broke")

    with pytest.raises(Missing):
        cached("jars", fail)
    assert not (cached("jars", lambda directory: directory.mkdir()) / "half").exists()


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_program_skips_a_test_but_fails_it_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="chromium") as ended:
        require_program("chromium")
    assert ended.type is outcome.Exception
