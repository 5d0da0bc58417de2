"""The `tokenweir` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import io
import sys
from typing import Annotated

import typer

from tokenweir.cli import (
    budgets,
    calls,
    compare,
    configuration,
    count,
    demo,
    explain,
    importing,
    keys,
    migrate,
    models,
    notify,
    probe,
    savings,
    serve,
    usage,
)
from tokenweir.errors import ConfigError, Refusal

app = typer.Typer(
    help="A reverse proxy for LLM APIs that counts, trims, budgets and meters every call.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and so keys
)
for command in (serve.serve, demo.demo, configuration.init, configuration.check):
    app.command(rich_help_panel="Run")(command)
app.add_typer(importing.app, name="import", rich_help_panel="Run")
for report in (usage.usage, explain.explain, savings.savings, calls.calls, calls.erase_user, migrate.migrate):
    app.command(rich_help_panel="Operate")(report)
app.command(rich_help_panel="Operate")(notify.notify)
app.add_typer(budgets.app, name="budgets", rich_help_panel="Operate")
app.add_typer(keys.app, name="keys", rich_help_panel="Operate")
for tool in (count.count, compare.compare, probe.probe, models.models):
    app.command(rich_help_panel="Look at tokens")(tool)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"tokenweir {version('tokenweir')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as the files that the commands read
    try:
        app(prog_name="tokenweir")
    except (ConfigError, Refusal) as error:
        cause = error.figures_and_remedy if isinstance(error, Refusal) else error  # the code is for clients
        print(f"tokenweir: {cause}", file=sys.stderr)
        sys.exit(2)
