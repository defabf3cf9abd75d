import re
import subprocess
import sys


def test_help_imports_nothing_that_is_slow():
    command = [sys.executable, "-X", "importtime", "-m", "stream_nb", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)

    assert "typer" in result.stderr
    for library in ("numba", "scipy", "redis", "kafka", "confluent_kafka", "fastapi"):
        assert not re.search(rf"\| +{library}$", result.stderr, re.MULTILINE)
