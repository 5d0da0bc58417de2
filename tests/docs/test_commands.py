"""The reference of the commands, and the commands in other pages, agree with the real ones."""

import re

import pytest
import typer

from tests.docs.pages import PAGES, text_of
from tokenweir import cli

ROOT_COMMAND = typer.main.get_command(cli.app)
SHARED_OPTIONS = {"--config", "-c", "--json"}
SECTIONS = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", text_of("commands.md")))


def commands_in(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_in(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


COMMANDS = dict(commands_in(ROOT_COMMAND))


def heading_of(name):
    """A group's commands can share a section."""
    return name if name in SECTIONS else name.split()[0]


def options_of(command):
    return {flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag[0] == "-"}


def test_each_command_has_a_section_and_each_section_a_command():
    assert set(map(heading_of, COMMANDS)) == set(SECTIONS) - {"What all commands share"}
    grouped = [name for name in COMMANDS if name not in SECTIONS]
    assert [name for name in grouped if f"`tokenweir {name}" not in SECTIONS[heading_of(name)]] == []


@pytest.mark.parametrize("heading", sorted(set(map(heading_of, COMMANDS))))
def test_a_section_has_exactly_the_options_of_its_commands(heading):
    real = set().union(*(options_of(each) for name, each in COMMANDS.items() if heading_of(name) == heading))
    assert set(re.findall(r"`(--?[a-z][a-z-]*)", SECTIONS[heading])) == real - SHARED_OPTIONS


@pytest.mark.parametrize("option", ["--config", "--json"])
def test_the_commands_without_a_shared_option_are_named(option):
    [exceptions] = re.findall(rf"(?m)^\| `{option}.*\| (.*) \|$", SECTIONS["What all commands share"])
    lacking = {name for name, command in COMMANDS.items() if option not in options_of(command)}
    assert set(re.findall(r"`(.*?)`", exceptions)) == lacking


def test_each_command_in_the_manual_exists_with_its_options():
    text = "".join(file.read_text(encoding="utf-8") for file in PAGES)
    lines = re.findall(r"(?m)(?:^(?:\$ )?|\$\(|\| )tokenweir ([a-z][^|#)\n]*)", code_in(text))
    assert len(lines) > 50
    for line in lines:
        words = line.split("$(")[0].split()
        name = next((name for name in (words[0], " ".join(words[:2])) if name in COMMANDS), None)
        assert name or words[0] in ROOT_COMMAND.commands, line
        flags = {word for word in words if re.fullmatch(r"--?[a-z][a-z-]*", word)} - {"--help"}
        assert not name or flags <= options_of(COMMANDS[name]), line


def code_in(text):
    """The shell blocks and the inline code, without the prose, in which tokenweir also begins sentences."""
    found = re.findall(r"(?s)```(sh|console)?(.*?)```|`([^`]+)`", text)
    return "\n".join(block if language else inline for language, block, inline in found)
