"""`${NAME}` in values. It is replaced after parsing, so a variable's text is never read as YAML."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

from tokenweir.config.problems import Location, Problem

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_][A-Za-z0-9_]*)\})?")
# How LiteLLM, Bifrost and others write a variable. As a key, such text would be easy to guess.
_FOREIGN_REFERENCE = re.compile(r"(?:os\.environ/|(?:process\.)?env[.:])([A-Za-z_][A-Za-z0-9_]*)")
_CREDENTIAL_SETTINGS = ("keys", "api_key", "headers", "token")
_KEY_SETTINGS = ("keys", "api_key", "api_key_file", "headers", "ca_file")  # of a team or an upstream


def foreign_references(value: Any, location: Location = ()) -> Iterator[Problem]:
    """The credentials that are written as another tool's variable, and so would be taken as they stand."""
    if isinstance(value, Mapping | list):
        for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from foreign_references(item, (*location, step))
    elif isinstance(value, str) and location[-1:] != ("name",):
        found = _FOREIGN_REFERENCE.fullmatch(value.strip().removeprefix("Bearer "))
        if found and any(step in _CREDENTIAL_SETTINGS for step in location):
            yield Problem(
                location, f'this text itself would be the key; write a variable as "${{{found[1]}}}"'
            )


def used_part(data: Any, sections: Collection[str]) -> Any:
    """The file as a command needs it that reads only `sections`, and no key. It is whole if it can be."""
    if not isinstance(data, Mapping) or not variable_problems(data):
        return data
    return {name: _without_keys(name, section) for name, section in data.items() if name in sections}


def _without_keys(name: str, section: Any) -> Any:
    if name not in ("upstreams", "teams") or not isinstance(section, Mapping):
        return section
    return {
        entry: {setting: value for setting, value in settings.items() if setting not in _KEY_SETTINGS}
        if isinstance(settings, Mapping)
        else settings
        for entry, settings in section.items()
    }


def variable_problems(data: Any) -> list[Problem]:
    """The variables that have no value, or are not written as `${NAME}`."""
    problems: list[Problem] = []
    _substitute(data, (), problems)
    return problems


def substitute_variables(data: Any) -> Any:
    """The data with its variables replaced. One that has a problem becomes empty."""
    return _substitute(data, (), [])


def _substitute(value: Any, location: Location, problems: list[Problem]) -> Any:
    if isinstance(value, str):
        return _REFERENCE.sub(partial(_look_up, location, problems), value) if "${" in value else value
    if isinstance(value, Mapping):
        return {key: _substitute(item, (*location, key), problems) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_substitute(item, (*location, index), problems) for index, item in enumerate(value)]
    return value


def _look_up(location: Location, problems: list[Problem], reference: re.Match[str]) -> str:
    if reference[0] == "$${":
        return "${"
    name = reference["name"]
    if name is None:
        problems.append(Problem(location, "write a variable as ${NAME}, with no default; $${ is a plain ${"))
        return ""
    value = os.environ.get(name, "")
    if not value.strip():
        state = "is empty" if name in os.environ else "is not set"
        problems.append(Problem(location, f"the environment variable {name} {state}"))
    return value
