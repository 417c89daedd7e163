"""The manual agrees with the command line."""

import importlib.metadata
import re
import shlex
from pathlib import Path

import pytest
import typer

from sedjax.cli import app

ROOT = Path(__file__).parents[2]
COMMANDS = typer.main.get_command(app).commands
PAGE = (ROOT / "docs/commands.md").read_text("utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])


def shown_commands():
    """What follows `sedjax` in each line of the shell examples."""
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
        script = "".join(text for language, text in blocks if language in ("sh", ""))
        for line in script.replace("\\\n", " ").splitlines():
            for command in re.findall(r"(?:^|\s|bin/)sedjax ([^|>&;]+)", line.split(" #")[0]):
                yield pytest.param(command, id=f"{page.name}: {command.strip()}")


def test_every_command_has_a_section():
    assert list(SECTIONS) == list(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_section_names_its_commands_options_and_no_others(name):
    options = {flag for each in COMMANDS[name].params for flag in each.opts if flag[0] == "-"}
    if any(each.name == "model" for each in COMMANDS[name].params):
        options.remove("--detector")  # which the page names once, for all of them
    assert set(re.findall(r"--[a-z][a-z-]*", SECTIONS[name])) == options


@pytest.mark.parametrize("command", list(shown_commands()))
def test_an_example_parses(command):
    name, *arguments = shlex.split(command)
    assert name in COMMANDS
    with COMMANDS[name].make_context(name, arguments) as context:  # raises on wrong usage
        assert context.args == []


def test_the_version_is_the_installed_one(run):
    assert run("--version").out == f"sedjax {importlib.metadata.version('sedjax')}\n"
