"""An image is built by running `warm_up`, so a kernel that it misses is compiled at each start."""

import re
import subprocess
import sys
from pathlib import Path

import stream_nb

LIST_THOSE_USED = """
from stream_nb.api.warm_up import warm_up
from stream_nb.kernels import compiler

def noted(function, dispatcher=compiler.dispatcher):
    print(f"{function.__module__.rpartition('.')[2]}.{function.__name__}")
    return dispatcher(function)

compiler.dispatcher = noted
warm_up()
"""


def test_it_reaches_every_kernel():
    kernels = {
        f"{file.stem}.{name}"
        for file in Path(stream_nb.__file__).parent.rglob("*.py")
        for name in re.findall(r"@kernel\ndef (\w+)", file.read_text("utf-8"))
    }
    used = subprocess.check_output([sys.executable, "-c", LIST_THOSE_USED], text=True)
    assert len(kernels) > 20
    assert set(used.split()) == kernels
