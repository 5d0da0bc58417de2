"""From a file to a validated configuration."""

import logging
from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path

from tokenweir.config.document import Document, parse
from tokenweir.config.environment import foreign_references, used_part
from tokenweir.config.problems import InvalidConfig, Problem
from tokenweir.config.schema import Config
from tokenweir.errors import ConfigError

log = logging.getLogger(__name__)


def load_config(
    path: str | PathLike[str], *, strict: bool = False, uses: Collection[str] | None = None
) -> Config:
    """Reads a YAML file. A `ConfigError` gives the line, field and cause of each mistake.

    A key that is written as another tool's variable is a mistake if `strict`, and is otherwise logged.
    A command that `uses` only some sections needs no other section's variables, and no key's.
    """
    file = Path(path)
    try:
        content = file.read_bytes()
    except OSError as error:
        remedy = "; `tokenweir init` writes a starter" if isinstance(error, FileNotFoundError) else ""
        raise ConfigError(f"{file}: {error.strerror}{remedy}") from None
    document = Document()
    problems: list[Problem] = []
    try:
        document = parse(content)
        for each in foreign_references(document.data):
            if strict:
                problems.append(each)
            else:
                log.warning("%s", replace(each, line=document.line_of(each.location)).describe(str(file)))
        data = document.data if uses is None else used_part(document.data, uses)
        config = Config.model_validate(data, context={"folder": file.parent})
        if not problems:
            return config
    except InvalidConfig as error:
        problems += error.problems
    located = [replace(each, line=each.line or document.line_of(each.location)) for each in problems]
    raise InvalidConfig(sorted(located, key=lambda each: each.line or 0), str(file))
