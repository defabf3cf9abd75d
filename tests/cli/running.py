"""Run commands in this process, as a user would from a shell."""

import json
from pathlib import Path

from typer.testing import CliRunner

from stream_nb.cli import application

FILES = Path(__file__).parents[1] / "fixtures" / "files"
SPAM = ["win a free prize", "free cash, call now", "claim your prize"]
HAM = ["lunch at noon?", "see you at home", "call me at noon"]
EVENTS = [{"text": text, "label": "spam"} for text in SPAM] + [
    {"text": text, "label": "ham"} for text in HAM
]


def run(*arguments, input=None):
    """Give the result. One of our own errors is raised, and `main` would print it as a line."""
    return CliRunner().invoke(
        application(), list(map(str, arguments)), input, catch_exceptions=False
    )


def lines(*arguments, input=None):
    result = run(*arguments, input=input)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def written(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path
