import subprocess
import sys


def test_help_imports_no_compiler():
    command = [sys.executable, "-X", "importtime", "-m", "stream_nb", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)

    assert "typer" in result.stderr
    assert "numba" not in result.stderr
