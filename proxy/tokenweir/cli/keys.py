"""`tokenweir keys`: issue, list, expire and revoke keys, straight in the store."""

import re
import sys
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from tokenweir.cli.terminal import (
    LEDGER_SECTIONS,
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
    printable,
    read_config,
)

if TYPE_CHECKING:
    from tokenweir.auth.issued_keys import IssuedKey, IssuedKeys
    from tokenweir.budgets.service import Budgets
    from tokenweir.config import Config

_T = TypeVar("_T")

_DURATION_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_HEADINGS = ("team", "name", "created", "expires", "state", "id", "last used", "reports")
_WHEN = "A date, an ISO time, or a span from now such as 90d or 12h."

TeamArgument = Annotated[str, typer.Argument(help="A team in the configuration file.")]
NameArgument = Annotated[str, typer.Argument(help="The key's name, which its spend follows.")]
IdOption = Annotated[
    str | None, typer.Option("--id", metavar="ID", help="Only this key of that name. `keys list` shows it.")
]

app = typer.Typer(help="Issue, list, expire and revoke team keys.", no_args_is_help=True)


@app.command()
def issue(
    team: TeamArgument,
    name: NameArgument,
    expires: Annotated[str | None, typer.Option(metavar="WHEN", help=_WHEN)] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
    reports: Annotated[
        bool, typer.Option("--reports", help="Let it see the team's users, sessions and single calls.")
    ] = False,
) -> None:
    """Make a key and print it. It is not shown again."""
    from tokenweir.auth.issued_keys import IssuedKeys

    settings = read_config(config, LEDGER_SECTIONS)
    expires_at = None if expires is None else _instant(expires, settings.timezone)

    async def issue_key(budgets: "Budgets") -> "tuple[IssuedKey, str]":
        key = await IssuedKeys(budgets.keys, settings).issue(team, name, expires_at, reports)
        return key, budgets.store.ledger.location

    issued, ledger = with_budgets(settings, issue_key)
    if as_json:
        print_json(issued.to_json())
    else:
        print(issued.key)
        # The ledger is named because a command that runs in another folder than the proxy gets another one.
        note = f"Issued key '{name}' to team '{team}'. Save it now: {ledger} keeps only its hash."
        print(printable(note), file=sys.stderr)


@app.command("list")
def list_keys(
    team: Annotated[str | None, typer.Argument(help="Only this team's keys.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the issued keys. Those in the configuration file are not among them."""
    issued = [
        key.to_json()
        for key in _with_keys(read_config(config, LEDGER_SECTIONS), lambda keys: keys.list(team))
    ]
    if as_json:
        print_json({"keys": issued})
    elif issued:
        print_table(_HEADINGS, map(_row, issued))
    else:
        print("No keys have been issued. Make one with: tokenweir keys issue TEAM NAME", file=sys.stderr)


@app.command()
def expire(
    team: TeamArgument,
    name: NameArgument,
    at: Annotated[str, typer.Option(metavar="WHEN", help=_WHEN)] = "now",
    config: ConfigOption = None,
    as_json: JsonOption = False,
    key_id: IdOption = None,
) -> None:
    """Set when a name's keys stop working, or with --id one of them. A new one can then be issued."""
    settings = read_config(config, LEDGER_SECTIONS)
    ends_at = _instant(at, settings.timezone)
    changed = _with_keys(settings, lambda keys: keys.expire(team, name, ends_at, key_id)).to_json()
    if as_json:
        print_json(changed)
    else:
        print(f"Key '{name}' of team '{team}' ends at {changed['expires_at']}.")


@app.command()
def revoke(
    team: TeamArgument,
    name: NameArgument,
    config: ConfigOption = None,
    as_json: JsonOption = False,
    key_id: IdOption = None,
) -> None:
    """Remove every key of this name for good, or with --id one of them. Their spend stays."""
    _with_keys(read_config(config, LEDGER_SECTIONS), lambda keys: keys.revoke(team, name, key_id))
    if as_json:
        print_json({"team": team, "name": name, "revoked": True})
    else:
        print(f"Revoked key '{name}' of team '{team}'.")


def _row(key: dict[str, object]) -> tuple[object, ...]:
    return (
        *(key[field] for field in ("team", "name", "created_at")),
        key["expires_at"] or "never",
        "expired" if key["expired"] else "active",
        key["id"],
        key["last_used_at"] or "never",
        "yes" if key["reports"] else "no",
    )


def with_budgets(config: "Config", work: "Callable[[Budgets], Awaitable[_T]]") -> _T:
    """Opens the store for the length of one command's work."""
    import asyncio

    from tokenweir.budgets.service import Budgets

    async def run() -> _T:
        async with Budgets.for_command(config) as budgets:
            return await work(budgets)

    return asyncio.run(run())


def _with_keys(config: "Config", work: "Callable[[IssuedKeys], Awaitable[_T]]") -> _T:
    from tokenweir.auth.issued_keys import IssuedKeys

    return with_budgets(config, lambda budgets: work(IssuedKeys(budgets.keys, config)))


def _instant(text: str, timezone: str) -> datetime:
    from zoneinfo import ZoneInfo

    if text.lower() == "now":
        return datetime.now(UTC)
    try:
        if span := re.fullmatch(r"(\d+)([smhdw])", text):
            return datetime.now(UTC) + timedelta(**{_DURATION_UNITS[span[2]]: int(span[1])})
        at = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise typer.BadParameter("expected a time such as 2027-01-31, 2027-01-31T09:00Z or 90d") from None
    return at if at.tzinfo else at.replace(tzinfo=ZoneInfo(timezone))
