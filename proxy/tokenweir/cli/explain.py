"""`tokenweir explain`: why spend changed between two periods."""

from typing import Annotated, Any

import typer

from tokenweir.cli.terminal import ConfigOption, JsonOption, print_json, print_table, printable, read_config
from tokenweir.cli.usage import HISTORY_SECTIONS, print_notes


def _instant(flag: str, meaning: str) -> Any:
    """An option that also takes the name of the route's parameter, as `--start` for `--from`."""
    alias = flag.replace("from", "start").replace("to", "end")
    return typer.Option(flag, alias, metavar="TIME", help=meaning)


def explain(
    config: ConfigOption = None,
    start: Annotated[
        str | None, _instant("--from", "A first day, or an instant. Default: seven days before the end.")
    ] = None,
    end: Annotated[str | None, _instant("--to", "A last day, or an instant. Default: now.")] = None,
    before_start: Annotated[
        str | None, _instant("--before-from", "The earlier period's start. Default: makes both equally long.")
    ] = None,
    before_end: Annotated[
        str | None, _instant("--before-to", "The earlier period's end. Default: where the later one starts.")
    ] = None,
    team: Annotated[str | None, typer.Option(help="Only this team.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Say why spend changed between two periods, and who is behind it."""
    from zoneinfo import ZoneInfo

    from tokenweir.explain.wording import TABLE_HEADINGS, sentences, table_rows
    from tokenweir.history.explaining import (
        explanation_json,
        parse_periods,
        read_explanation,
        require_known_team,
    )
    from tokenweir.history.service import reading

    settings = read_config(config, HISTORY_SECTIONS)
    flags = {"--from": start, "--to": end, "--before-from": before_start, "--before-to": before_end}
    periods = parse_periods(flags, settings.timezone)
    with reading(settings, team) as reader:
        require_known_team(reader, settings, team)
        if as_json:
            print_json(explanation_json(reader, periods))
            return
        explanation, _ = read_explanation(reader, periods)
    for sentence in sentences(explanation, ZoneInfo(settings.timezone)):
        print(printable(sentence))
    if rows := table_rows(explanation):
        print()
        print_table(TABLE_HEADINGS, rows)
    print_notes({"notes": explanation.notes})
