"""Every command line and variable in the deployment files and their pages is the product's."""

import re
import shlex

import pytest
from typer.main import get_command

from stream_nb.cli import application
from stream_nb.console.guard import TOKEN_VARIABLE
from stream_nb.errors import Reason
from stream_nb.transport.kafka.settings import VARIABLE_PREFIX
from tests.deploy import shipped
from tests.deploy.shipped import DEPLOY, ROOT

COMMANDS = get_command(application()).commands
SECRETS = {TOKEN_VARIABLE, "STREAM_NB_REDIS_PASSWORD", "STREAM_NB_REDIS_PASSWORD_FILE"}


def parse(arguments: list[str]) -> dict:
    """Check the arguments as the command would, and run nothing."""
    name, *rest = arguments
    return COMMANDS[name].make_context(name, rest).params


@pytest.mark.parametrize(
    "launches", [shipped.compose_launches, shipped.kubernetes_launches, shipped.systemd_launches]
)
@pytest.mark.parametrize(
    ("role", "command"), [("learner", "learn"), ("scorer", "score"), ("console", "serve")]
)
def test_a_deployed_command_line_parses(launches, role, command, monkeypatch):
    launch = launches()[role]
    for variable, value in launch.environment.items():
        monkeypatch.setenv(variable, value)

    assert launch.arguments[0] == command
    assert parse(launch.arguments)["store"] == launch.environment["STREAM_NB_STORE"]


@pytest.mark.parametrize("page", shipped.PAGES, ids=lambda page: page.name)
def test_a_page_shows_commands_and_options_that_exist(page):
    text = page.read_text()
    lines = re.findall(r"(?:^|`|exec -T \w+ )stream-nb ([a-z][^`#<\n]*)", text, re.M)
    options = {name for command in COMMANDS.values() for p in command.params for name in p.opts}

    assert lines
    for line in lines:
        parse(shlex.split(line))
    assert set(re.findall(r"`(--[a-z-]+)", text)) <= options


def test_every_variable_is_one_that_the_product_reads():
    files = [ROOT / "docker-compose.yml", DEPLOY / "Dockerfile", *shipped.PAGES]
    for directory in ("kubernetes", "systemd"):
        files += filter(lambda path: path.is_file(), (DEPLOY / directory).rglob("*"))
    named = {name for path in files for name in re.findall(r"STREAM_NB_\w+", path.read_text())}
    options = {param.envvar for command in COMMANDS.values() for param in command.params}

    assert named & options
    assert {name for name in named if not name.startswith(VARIABLE_PREFIX)} <= options | SECRETS


def test_the_manual_says_of_every_reason_whether_resending_helps():
    table = (ROOT / "docs/reference/repairs.md").read_text().partition("| Re-sending helps |")[2]
    rows = re.findall(r"^\| (`.*?) \|", table, re.M)

    assert set(Reason) <= set(re.findall(r"\w+", " ".join(rows)))
