"""`tokenweir budgets`: show budgets, top one up and take a top-up back, straight in the store."""

import sys
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenweir.cli.keys import with_budgets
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
    from tokenweir.budgets.balances import Balances
    from tokenweir.budgets.status import BudgetStatus
    from tokenweir.config import Config

OwnerArgument = Annotated[str, typer.Argument(metavar="TEAM", help="A team, or an organization.")]
OrganizationOption = Annotated[
    bool, typer.Option("--organization", help="Take the name as an organization's, though a team has it too.")
]

_HEADINGS = ("owner", "budget", "member", "spent", "held", "limit", "topped up", "used", "resets")

app = typer.Typer(help="Show budgets, top one up, and take a top-up back.", no_args_is_help=True)


@app.command()
def show(
    owner: Annotated[
        str | None, typer.Argument(metavar="[TEAM]", help="Only this team or organization.")
    ] = None,
    members: Annotated[
        int, typer.Option(min=1, help="How many of each budget's fullest members to show.")
    ] = 5,
    organization: OrganizationOption = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show where each budget stands, with the fullest members of those that have `each`."""
    settings = read_config(config, LEDGER_SECTIONS)
    only = None if owner is None else (_kind_of(owner, organization, settings), owner)
    standings = with_budgets(settings, lambda budgets: _standings(budgets.balances, settings, only, members))
    if as_json:
        print_json({"budgets": [_standing_json(*standing) for standing in standings]})
    elif standings:
        print_table(_HEADINGS, [_row(each) for status, fullest in standings for each in fullest or [status]])
    else:
        print("There are no budgets here. Add some under a team's `budgets`.", file=sys.stderr)


@app.command("take-back", help="Take back some or all of this period's top-ups.")
@app.command("top-up", help="Raise a budget's limit until its period ends.")
def change_limit(
    context: typer.Context,
    owner: OwnerArgument,
    budget: Annotated[str, typer.Argument(help="The budget's name, as `budgets show` prints it.")],
    amount: Annotated[str, typer.Argument(help="Dollars or tokens, as the budget counts: 50, 2.5 or 2M.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is recorded with the change.")],
    member: Annotated[
        str | None, typer.Option(metavar="NAME", help="The user, key, model or session, if it has `each`.")
    ] = None,
    organization: OrganizationOption = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    if not reason.strip():
        raise typer.BadParameter("say why, for whoever reads the record later", param_hint="--reason")
    settings = read_config(config, LEDGER_SECTIONS)
    kind = _kind_of(owner, organization, settings)
    change = _amount(amount, settings, kind, owner, budget) * (-1 if context.info_name == "take-back" else 1)
    status = with_budgets(
        settings, lambda budgets: budgets.balances.top_up(kind, owner, budget, change, member, reason)
    )
    if as_json:
        print_json(status.to_member_json())
    else:
        print(printable(_sentence(status)))


@app.command()
def changes(
    owner: OwnerArgument,
    organization: OrganizationOption = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the top-ups, and what was taken back, with their reasons. The newest comes first."""
    from tokenweir.budgets.messages import format_amount

    settings = read_config(config, LEDGER_SECTIONS)
    kind = _kind_of(owner, organization, settings)
    top_ups = with_budgets(settings, lambda budgets: budgets.balances.top_ups(kind, owner))
    if as_json:
        print_json({"top_ups": [each.to_json() for each in top_ups]})
    elif top_ups:
        rows = [
            (
                each.to_json()["time"],
                each.budget,
                each.member,
                ("+" if each.amount > 0 else "-") + format_amount(abs(each.amount), each.unit),
                each.reason,
            )
            for each in top_ups
        ]
        print_table(("time", "budget", "member", "amount", "reason"), rows)
    else:
        print(printable(f"No budget of {kind} '{owner}' has been topped up."), file=sys.stderr)


def _kind_of(owner: str, is_organization: bool, config: "Config") -> str:
    is_only_organization = owner in config.organizations and owner not in config.teams
    return "organization" if is_organization or is_only_organization else "team"


def _amount(text: str, config: "Config", kind: str, owner: str, label: str) -> Decimal:
    """Read as the file reads that budget's limit, so that dollars cannot be taken for tokens."""
    from pydantic import TypeAdapter, ValidationError

    from tokenweir.config.values import Quantity, Usd

    holder = config.team(owner) if kind == "team" else config.organizations.get(owner)
    in_tokens = holder and any(each.label == label and each.unit == "tokens" for each in holder.budgets)
    try:
        return Decimal(TypeAdapter(Quantity if in_tokens else Usd).validate_python(text))
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise typer.BadParameter(cause, param_hint="AMOUNT") from None


def _sentence(status: "BudgetStatus") -> str:
    from tokenweir.budgets.messages import format_amount

    spent, limit, added = (
        format_amount(figure, status.budget.unit) for figure in (status.spent, status.limit, status.topped_up)
    )
    member = f", for {status.budget.each} '{status.member}'," if status.budget.each else ""
    whose = f"{status.owner_kind} '{status.owner}'{member}"
    return (
        f"Budget '{status.budget.label}' of {whose} has used {spent} of {limit}. Its top-ups come to {added}."
    )


async def _standings(
    balances: "Balances", config: "Config", only: tuple[str, str] | None, most_members: int
) -> "list[tuple[BudgetStatus, list[BudgetStatus]]]":
    """Each budget, with its fullest members."""
    if only:
        owners = [only]
    else:
        owners = [("organization", name) for name in config.organizations]
        owners += [("team", name) for name in config.teams or await balances.team_names()]
    return [
        (
            status,
            await balances.members(kind, owner, status.budget.label, most_members)
            if status.budget.each
            else [],
        )
        for kind, owner in owners
        for status in await balances.own_statuses(kind, owner, {})
    ]


def _standing_json(status: "BudgetStatus", fullest: "list[BudgetStatus]") -> dict[str, Any]:
    members = {"members": [each.to_member_json() for each in fullest]} if status.budget.each else {}
    return {status.owner_kind: status.owner, **status.to_json(), **members}


def _row(status: "BudgetStatus") -> tuple[str, ...]:
    from tokenweir.budgets.messages import format_amount

    owner = status.owner + (" (organization)" if status.owner_kind == "organization" else "")
    member = status.member
    if status.budget.each and not member:
        member = (
            f"(no {status.budget.each})" if status.spent or status.held or status.topped_up else "(none yet)"
        )
    figures = (status.spent, status.held, status.limit, status.topped_up)
    return (
        owner,
        status.budget.label,
        member,
        *(format_amount(figure, status.budget.unit) for figure in figures),
        f"{status.spent * 100 // status.limit}%" if status.limit else "",
        status.to_json()["resets_at"] or "never",
    )
