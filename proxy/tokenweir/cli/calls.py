"""`tokenweir calls` and `tokenweir erase-user`: single calls in the history."""

import sys
from datetime import datetime, tzinfo
from typing import Annotated, Any

import typer

from tokenweir.cli.terminal import (
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
    printable,
    read_config,
)
from tokenweir.cli.usage import HISTORY_SECTIONS, print_notes


def calls(
    request_id: Annotated[str | None, typer.Argument(help="Show all that is known of this one call.")] = None,
    config: ConfigOption = None,
    team: Annotated[str | None, typer.Option(help="Only this team.")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user.")] = None,
    session: Annotated[str | None, typer.Option(help="Only this session.")] = None,
    model: Annotated[str | None, typer.Option(help="Only this model.")] = None,
    outcome: Annotated[str | None, typer.Option(help="Such as ok or budget_exhausted.")] = None,
    waste: Annotated[str | None, typer.Option(help="The cause of a cache miss, or loop.")] = None,
    trimmed: Annotated[bool, typer.Option("--trimmed", help="Only calls that were trimmed.")] = False,
    failed_on: Annotated[str | None, typer.Option(help="An upstream that failed an attempt.")] = None,
    key: Annotated[str | None, typer.Option(help="Only calls charged to the key of this name.")] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="NAME=VALUE", help="Only with this tag. Repeatable.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", "--start", metavar="TIME", help="A date or an RFC 3339 instant.")
    ] = None,
    end: Annotated[
        str | None,
        typer.Option("--to", "--end", metavar="TIME", help="The last day, or the instant to stop at."),
    ] = None,
    limit: Annotated[int, typer.Option(help="How many calls to show, up to 1,000.")] = 100,
    cursor: Annotated[str | None, typer.Option(help="Go on where an earlier page ended.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List calls, newest first, or show one."""
    from zoneinfo import ZoneInfo

    from tokenweir.history import reports
    from tokenweir.history.explaining import require_known_team
    from tokenweir.history.locations import location_of
    from tokenweir.history.periods import parse_period
    from tokenweir.history.reader import CallFilter
    from tokenweir.history.service import reading

    settings = read_config(config, HISTORY_SECTIONS)
    zone = ZoneInfo(settings.timezone)
    period = parse_period(start, end, zone, names=("--from", "--to"))
    wanted = CallFilter(period, user, session, model, outcome, reports.parse_tag_filters(tags or ()), waste)
    wanted = wanted._replace(trimmed=trimmed, failed_on=failed_on, key=key)
    with reading(settings, team) as reader:
        require_known_team(reader, settings, team)
        if request_id is None:
            answer = reports.calls_json(reader, wanted, limit, cursor)
        else:
            answer = reports.call_json(reader, request_id)
    if "error" in answer:
        print(f"tokenweir: {answer['error']['message']}", file=sys.stderr)
    elif as_json or request_id is not None:
        print_json(answer)
    elif answer["calls"]:
        _print_calls(answer["calls"], zone)
        if answer["next"]:
            print_notes({"notes": [f"For older calls, add --cursor {answer['next']}"]})
    else:
        print(printable(f"No such calls in {location_of(settings)}."), file=sys.stderr)
    print_notes(answer)
    if "error" in answer:
        raise typer.Exit(2)


def _print_calls(calls: list[dict[str, Any]], zone: tzinfo) -> None:
    """A column that is empty for all of them is left out."""
    lines = [_cells(call, zone) for call in calls]
    headings = [heading for heading in lines[0] if any(line[heading] for line in lines)]
    print_table(headings, [[line[heading] for heading in headings] for line in lines])


def _cells(call: dict[str, Any], zone: tzinfo) -> dict[str, str | None]:
    tokens = {"input": "input_tokens", "cached": "cache_read_tokens", "output": "output_tokens"}
    return {
        "time": f"{datetime.fromisoformat(call['time']).astimezone(zone):%Y-%m-%d %H:%M:%S}",
        "request id": call["request_id"],
        **{name: call.get(name) for name in ("team", "user", "model", "outcome")},
        **{heading: f"{call[name]:,}" if name in call else None for heading, name in tokens.items()},
        "cost (USD)": "unpriced" if call.get("unpriced") else call.get("cost_usd"),
        "tags": ",".join(map("=".join, call.get("tags", {}).items())),
    }


def erase_user(
    user: Annotated[str, typer.Argument(help="The user, as calls named them.")],
    config: ConfigOption = None,
    team: Annotated[str | None, typer.Option(help="Only in this team.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Delete one user's calls from the history, for good. Their spend stays in the totals, unnamed."""
    from tokenweir.history import retention
    from tokenweir.history.locations import is_one_replicas, location_of
    from tokenweir.history.service import connected

    settings = read_config(config, HISTORY_SECTIONS)
    with connected(settings) as database:
        erased, is_wiped = retention.erase_user(database, user, team), database.wipe_deleted()
    notes = []
    if is_one_replicas(settings):
        notes.append("This is partial: each replica keeps its own history. Run the command on every one.")
    if not is_wiped:
        notes.append(
            "This is partial: the file's unused space may still hold the name. Run the command again when "
            "no report is running, and the disk has room for three times the file."
        )
    answer = {"user": user, "erased_calls": erased} | ({"partial": True, "notes": notes} if notes else {})
    if as_json:
        print_json(answer)
    else:
        calls = f"{erased:,} call{'' if erased == 1 else 's'}"
        print(printable(f"Erased {calls} of {user} from {location_of(settings)}."))
    print_notes(answer)
