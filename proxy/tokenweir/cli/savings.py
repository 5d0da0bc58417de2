"""`tokenweir savings`: what each team could save, the dearest first."""

import textwrap
from decimal import Decimal
from typing import Annotated

import typer

from tokenweir.cli.terminal import ConfigOption, JsonOption, print_json, printable, read_config
from tokenweir.cli.usage import HISTORY_SECTIONS, print_notes
from tokenweir.money import readable_usd, to_nano_usd


def savings(
    config: ConfigOption = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="WHEN", help="A first day, or an instant. Default: the month's start."
        ),
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="WHEN", help="A last day, or an instant. Default: today.")
    ] = None,
    team: Annotated[str | None, typer.Option(help="Only this team.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Rank what was lost to cache misses, unused tools and loops, with advice."""
    from tokenweir.history.explaining import require_known_team
    from tokenweir.history.savings import savings_json
    from tokenweir.history.service import reading

    settings = read_config(config, HISTORY_SECTIONS)
    with reading(settings, team) as reader:
        require_known_team(reader, settings, team)
        answer = savings_json(reader, start, end, ("--from", "--to"))
    if as_json:
        print_json(answer)
        return
    period = f"from {answer['start']} to {answer['end']}"
    print(f"What was lost {period}:" if answer["findings"] else f"No waste was found {period}.")
    for finding in answer["findings"]:
        lost = "No price" if finding["usd"] is None else readable_usd(to_nano_usd(Decimal(finding["usd"])))
        calls = f"{finding['calls']:,} call{'s' * (finding['calls'] != 1)}"
        print(f"\n{lost}  {printable(finding['team'])}: {finding['kind']}, in {calls}")
        print(
            textwrap.indent(textwrap.fill(printable(finding["advice"]), 96, break_on_hyphens=False), "    ")
        )
    print_notes(answer)
