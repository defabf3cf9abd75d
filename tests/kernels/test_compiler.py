"""A cache is never a reason to stop."""

import os
import subprocess
import sys

import numpy as np
import pytest

from stream_nb.kernels import compiler


def total(numbers):
    return numbers[0] + numbers[1]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path


def is_loaded(dtype=np.int64):
    """Call the kernel as a new process would, and tell whether the cache had it."""
    kernel = compiler.dispatcher(total)
    assert kernel(np.array([2, 3], dtype)) == 5
    return bool(kernel.stats.cache_hits)


DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:-200] + bytes(100) + content[-100:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_replaced(cache, suffix, damage):
    assert not is_loaded()
    [file] = cache.rglob(f"*.{suffix}")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert not is_loaded()
    assert is_loaded()


def test_code_for_other_types_is_never_run(cache):
    is_loaded(np.int64), is_loaded(np.float32)
    first, second = sorted(cache.rglob("*.nbc"))
    first.write_bytes(second.read_bytes())
    assert not is_loaded(np.int64)


def test_an_index_that_cannot_be_read_or_replaced_is_done_without(cache, caplog):
    is_loaded()
    [index] = cache.rglob("*.nbi")
    index.unlink()
    index.mkdir()  # Permissions would not stop root.
    assert not is_loaded()
    assert "set NUMBA_CACHE_DIR" in caplog.text


def test_a_process_needs_no_home():
    kept = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    program = """
import numpy as np
from stream_nb.kernels.keys import hash_names
print(len(hash_names(np.frombuffer(b"a\\xfe", np.uint8), 1)))
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=kept | {"HOME": os.devnull}, capture_output=True, text=True)
    assert done.stdout == "1\n", done.stderr
    assert "cannot write to the cache in /dev/null" in done.stderr


def test_a_long_compilation_shows_its_progress(cache, caplog, monkeypatch):
    monkeypatch.setattr(compiler, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr(compiler, "_progress", compiler._Progress())
    is_loaded(np.int64), is_loaded(np.int64)
    assert "still compiling" not in caplog.text
    is_loaded(np.float32)
    assert "still compiling; 2 kernels are done" in caplog.text
