"""The manual's examples run, and what it names exists."""

import doctest
import json
import re
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

from stream_nb import limits
from stream_nb.cli import application
from stream_nb.errors import Reason
from stream_nb.spec import Spec

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
COMMANDS = get_command(application()).commands

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def first_cells(name):
    return set(re.findall(r"^\| `([\w-]+)", (ROOT / "docs/reference" / name).read_text(), re.M))


@each_page
def test_examples_run_or_parse(page):
    assert doctest.testfile(str(page), module_relative=False).failed == 0
    for block in blocks(page, "toml"):
        assert "embed =" in block or Spec.parse(tomllib.loads(block))  # That would download.
    for block in blocks(page, "json"):
        assert json.JSONDecoder().raw_decode(block)


@each_page
def test_commands_have_the_options_shown(page):
    for command, rest in re.findall(
        r"(?:^|[`|] ?)stream-nb ([a-z-]+)([^`|\n#]*)", page.read_text(), re.M
    ):
        options = {name for parameter in COMMANDS[command].params for name in parameter.opts}
        assert set(re.findall(r" (--[a-z-]+)", rest)) <= options | {"--help"}, command + rest


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_pages_that_code_names_exist():
    files = [
        ROOT / "docker-compose.yml",
        *ROOT.glob("stream_nb/**/*.py"),
        *ROOT.glob("deploy/**/*"),
    ]
    texts = (file.read_text(errors="replace") for file in files if file.is_file())
    named = {name for text in texts for name in re.findall(r"docs/[\w/]+\.md", text)}

    assert named
    assert {name for name in named if not (ROOT / name).exists()} == set()


def test_the_reference_is_complete():
    assert set(COMMANDS) <= first_cells("commands.md")
    assert set(Spec.__struct_fields__) <= first_cells("spec.md")
    assert set(Reason) <= first_cells("events.md")
    assert all(f"({page.relative_to(ROOT)})" in PAGES[0].read_text() for page in PAGES[1:])


def test_every_limit_is_stated():
    stated = re.findall(r"\| ([\d,e]+)", (ROOT / "docs/reference/events.md").read_text())
    values = {value for name, value in vars(limits).items() if name.isupper()}

    assert values == {float(number.replace(",", "")) for number in stated}


def test_every_option_has_help_and_a_variable():
    options = [p for c in COMMANDS.values() for p in c.params if p.opts[0].startswith("--")]

    assert [p.opts for p in options if not (p.help and p.envvar)] == []
