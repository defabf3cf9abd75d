import json
import re
import subprocess
import sys


def test_a_command_does_not_import_the_others():
    command = [sys.executable, "-v", "-m", "stream_nb", "predict", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "'stream_nb.cli.predict'" in imported
    assert "'stream_nb.cli.workers'" not in imported


def test_help_imports_nothing_that_is_slow():
    command = [sys.executable, "-X", "importtime", "-m", "stream_nb", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)

    assert "typer" in result.stderr
    slow = "numba", "scipy", "redis", "kafka", "confluent_kafka"
    for library in (*slow, "fastapi", "uvicorn", "matplotlib", "openpyxl", "pyarrow"):
        assert not re.search(rf"\| +{library}$", result.stderr, re.MULTILINE)


def test_a_command_gives_numpy_one_thread(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    program = """
import atexit, threadpoolctl
from stream_nb.__main__ import main
atexit.register(lambda: print([pool["num_threads"] for pool in threadpoolctl.threadpool_info()]))
main()
"""
    command = sys.executable, "-c", program, "predict", "--help"
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert set(json.loads(printed.splitlines()[-1])) <= {1}  # macOS has no such pool.
