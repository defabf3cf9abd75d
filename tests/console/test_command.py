import socket
import sys

import httpx
import pytest
from typer.testing import CliRunner

from stream_nb.cli import application
from stream_nb.console.app import listen
from stream_nb.errors import StreamNBError
from tests.console.helpers import PATIENCE


@pytest.fixture
def refusal(model_file, no_kafka, monkeypatch):
    """Run `serve` in this process, where it may not get as far as listening."""
    monkeypatch.setattr(
        "stream_nb.console.app.listen", lambda *_: pytest.fail("it tried to listen")
    )
    monkeypatch.setattr("stream_nb.cli.serve.start_logging", lambda: None)

    def run(*options) -> str:
        arguments = ["serve", "--store", model_file, "--kafka", no_kafka, *options]
        error = CliRunner().invoke(application(), list(map(str, arguments))).exception
        assert isinstance(error, StreamNBError)
        return str(error)

    return run


def test_it_will_not_start_beyond_loopback_without_a_token(refusal, monkeypatch):
    monkeypatch.setenv("STREAM_NB_ACCESS_TOKEN", "")
    assert "not a loopback address" in refusal("--host", "0.0.0.0")


def test_a_token_file_must_hold_a_token(refusal, tmp_path):
    assert "cannot read" in refusal("--access-token-file", tmp_path / "token")
    (tmp_path / "token").write_text("\n")
    assert "holds no access token" in refusal("--access-token-file", tmp_path / "token")


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(StreamNBError, match=f"127.0.0.1:{port}: Address already in use$"):
            listen("127.0.0.1", port)


def test_without_the_extra_it_is_named(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert (
        refusal()
        == "the console needs the `serve` extra: run pip install '.[serve]' in stream_nb's checkout"
    )


def test_it_serves_until_signalled_and_logs_no_secret_or_warning(
    serve, model_file, no_kafka, tmp_path
):
    (tmp_path / "token").write_text("open-sesame\n")
    options = "--store", model_file, "--kafka", no_kafka, "--access-token-file", tmp_path / "token"
    process, url = serve(*options)
    assert url.startswith("http://127.0.0.1:")
    with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as caller:
        assert caller.get("/api/counts?token=prize").status_code == 401
        caller.headers["Authorization"] = "Bearer open-sesame"
        assert caller.get("/api/counts?token=prize").status_code == 200
        http_2 = {"Connection": "Upgrade", "Upgrade": "h2c"}  # Java's client offers it.
        assert caller.post("/predict", json={"text": "prize"}, headers=http_2).json()["label"]
    assert process.terminate() == 0
    for word in ("sesame", "prize", "warning"):
        assert word not in process.log
