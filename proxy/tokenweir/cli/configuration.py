"""`tokenweir init` and `tokenweir check`."""

import shlex
import sys
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenweir.cli.terminal import DEFAULT_CONFIG_FILE, ConfigOption, JsonOption, print_json, printable
from tokenweir.errors import ConfigError

if TYPE_CHECKING:
    from tokenweir.config import Config

_MOST_WARNINGS_SHOWN = 20


def init(
    file: Annotated[Path | None, typer.Argument(help="Where to write. Default: ./tokenweir.yaml.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a commented starter configuration. An existing file is never overwritten."""
    path = file or config or DEFAULT_CONFIG_FILE
    starter = files("tokenweir.config").joinpath("starter.yaml").read_bytes()
    try:
        with path.open("xb") as output:
            output.write(starter)
    except FileExistsError:
        raise ConfigError(f"{path} exists, and is left as it is; name another: tokenweir init FILE") from None
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
    if as_json:
        print_json({"file": path})
    else:
        option = "" if path == DEFAULT_CONFIG_FILE else f" --config {shlex.quote(str(path))}"
        print(printable(f"Wrote {path}. Start the proxy with: tokenweir serve{option}"))


def check(
    config: ConfigOption = None,
    as_json: JsonOption = False,
    file: Annotated[Path | None, typer.Argument(help="The file to check, in place of --config.")] = None,
) -> None:
    """Validate a configuration file, and warn of settings that may surprise. Exits 2 if it is wrong."""
    from tokenweir.config import load_config
    from tokenweir.history.locations import check_location
    from tokenweir.inspection.review import review
    from tokenweir.planning.targets import Router

    path = file or config or DEFAULT_CONFIG_FILE
    try:
        loaded = load_config(path, strict=True)
        _check_store_url(loaded.store.url.get_secret_value())
        check_location(loaded)
    except ConfigError as error:
        if as_json:
            print_json({"file": path, "valid": False, "errors": _errors(error)})
        raise
    warnings = review(loaded, Router(loaded), datetime.now(UTC))
    if as_json:
        names = {section: list(getattr(loaded, section)) for section in ("upstreams", "models", "teams")}
        print_json({"file": path, "valid": True, **names, "warnings": warnings})
        return
    print(printable(f"{path} is valid: {_summary(loaded)}."))
    for warning in warnings[:_MOST_WARNINGS_SHOWN]:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    if len(warnings) > _MOST_WARNINGS_SHOWN:
        print(f"{len(warnings) - _MOST_WARNINGS_SHOWN} more warnings; --json lists all", file=sys.stderr)


def _check_store_url(url: str) -> None:
    """The schema knows only the scheme. Each store reads the rest, without connecting."""
    from tokenweir.store.locations import sqlite_path
    from tokenweir.store.redis.urls import parse_address

    if sqlite_path(url) is None:
        parse_address(url)


def _errors(error: ConfigError) -> list[dict[str, Any]]:
    from tokenweir.config.problems import InvalidConfig

    if not isinstance(error, InvalidConfig):
        return [{"line": None, "field": "", "cause": str(error)}]
    return [{"line": each.line, "field": each.field, "cause": each.cause} for each in error.problems]


def _summary(config: "Config") -> str:
    counts = {"upstream": len(config.upstreams), "model": len(config.models), "team": len(config.teams)}
    parts = [f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items() if count]
    if not config.teams:
        parts.append("no teams (callers need no team key)")
    return ", ".join(parts)
