"""`up`, `down` and `demo` leave nothing behind and touch no process but their own."""

import json
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from deploy.local import Missing, free_port, programs
from deploy.local.demo import demo
from deploy.local.kafka import jars
from deploy.local.ports import is_free
from tests.servers import unavailable

CHECKOUT = Path(__file__).parents[2]
ECHO_AND_FAIL = (sys.executable, "-c", "import sys; print(*sys.argv[1:]); sys.exit(7)")


@pytest.fixture
def installed():
    try:
        programs.find("redis-server")
        programs.find("java")
        jars()
    except Missing as reason:
        unavailable(str(reason))


@pytest.fixture
def local(tmp_path):
    """Run `up` or `down` with the test's own state directory."""

    def run(*arguments):
        command = [sys.executable, "-m", "deploy.local", *map(str, arguments), "--state", tmp_path]
        return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)

    yield run
    run("down")


@pytest.mark.usefixtures("installed")
def test_up_and_down_can_each_be_repeated(local):
    kafka, redis = free_port(), free_port()
    up = ("up", "--kafka-port", kafka, "--redis-port", redis)

    assert local(*up).returncode == 0
    assert local(*up).stdout.count("already running") == 2
    assert (is_free(kafka), is_free(redis)) == (False, False)

    assert local("down").stdout.count("has stopped") == 2
    assert (is_free(kafka), is_free(redis)) == (True, True)
    assert local("down").stdout.count("not running") == 2


def test_up_starts_nothing_if_a_port_is_taken(local):
    redis = free_port()
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = other.getsockname()[1]
        result = local("up", "--kafka-port", taken, "--redis-port", redis)

    assert result.returncode == 1
    assert result.stderr == f"Kafka can't start: another program is using 127.0.0.1:{taken}.\n"
    assert is_free(redis)


def test_down_spares_a_process_that_reuses_a_recorded_id(local, tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        record = {"pid": bystander.pid, "started": "earlier", "address": "127.0.0.1:1"}
        (tmp_path / "redis").mkdir()
        (tmp_path / "redis" / "process.json").write_text(json.dumps(record))

        assert "Redis is not running" in local("down").stdout
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


@pytest.mark.usefixtures("installed")
def test_a_demo_that_fails_still_loses_its_servers(capfd):
    assert demo(Path("labels.jsonl"), ECHO_AND_FAIL) == 7

    file, kafka_option, address, store_option, url = capfd.readouterr().out.split()
    assert (file, kafka_option, store_option) == ("labels.jsonl", "--kafka", "--store")
    assert is_free(int(address.rpartition(":")[2]))
    assert is_free(urlsplit(url).port)


def test_the_demo_runs_embedded_where_servers_cannot_be_had(monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    assert demo(Path("labels.jsonl"), ECHO_AND_FAIL) == 7

    output = capfd.readouterr()
    assert output.out == "labels.jsonl\n"
    assert "redis-server 7 or later is needed" in output.err
    assert "Running the demo embedded" in output.err
