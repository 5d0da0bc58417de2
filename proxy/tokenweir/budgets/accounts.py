"""Which accounts a team's calls touch, worked out once an hour rather than once a call."""

import copy
import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args
from urllib.parse import quote, unquote
from zoneinfo import ZoneInfo

from tokenweir.budgets.demand import Caller
from tokenweir.budgets.periods import Span, span_of
from tokenweir.config.schema import Config
from tokenweir.config.teams import Budget, Each, Period, TeamSettings
from tokenweir.money import to_nano_usd
from tokenweir.store.entries import NO_LIMIT, Account, SessionAccount

OwnerKind = Literal["team", "organization"]

_MAX_NAME_LENGTH = 200
_MAX_UNCONFIGURED_TEAMS = 10_000
_DAY_SECONDS = 86_400
SESSION_IDLE_SECONDS = 7 * _DAY_SECONDS


def stored_name(name: str) -> str:
    """A caller's text as the stores keep it: of bounded length, valid UTF-8, and free of tabs."""
    if len(name) <= _MAX_NAME_LENGTH and name.isprintable():
        return name
    return "sha256:" + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()


def limit_of(budget: Budget, member: str = "") -> int:
    """A budget's limit for a member, before top-ups, in nano-dollars or tokens."""
    if budget.usd is None:
        return int(budget.overrides.get(member, budget.tokens or 0))
    return to_nano_usd(budget.overrides.get(member, budget.usd))


def members_of(caller: Caller, model: str) -> dict[Each, str]:
    return {"user": caller.user, "key": caller.key_name, "model": model, "session": caller.session}


def is_for_each(book: str, each: Each) -> bool:
    return book.split(":", 3)[2] == each


def owner_of_book(book: str) -> tuple[OwnerKind, str]:
    owner_kind, owner = book.split(":")[:2]
    return "team" if owner_kind == "team" else "organization", unquote(owner)


def scope_of(owner_kind: OwnerKind, owner: str) -> str:
    """A team or organization as the names of its books begin."""
    return f"{owner_kind}:{quote(stored_name(owner), safe='')}"


@dataclass(frozen=True, slots=True)
class BudgetGroup:
    """The budgets that share one account, because only their limits or enforcement differ."""

    owner_kind: OwnerKind
    owner: str
    budgets: tuple[Budget, ...]
    span: Span
    each: Each | None
    account: Account
    limits: Mapping[str, tuple[int, int]]  # hard and soft, of the members that do not have the account's
    overridden: Mapping[str, str]  # names as stored, and as `overrides` spells them
    exempts_unnamed: bool

    def account_of(self, member: str) -> Account:
        base, member = self.account, stored_name(member)
        hard, soft = self.limits.get(member) or (base.hard_limit, base.soft_limit)
        if self.each == "session":
            return SessionAccount(
                base.book, member, base.unit, hard, soft, base.keep_until, SESSION_IDLE_SECONDS
            )
        return Account(base.book, member, base.unit, hard, soft, base.keep_until)

    def limit_of(self, budget: Budget, stored_member: str) -> int:
        return limit_of(budget, self.overridden.get(stored_member, stored_member))

    def budgets_of(self, member: str) -> list[Budget]:
        return _applying(self.budgets, member)


@dataclass(frozen=True, slots=True)
class TeamAccounts:
    """The accounts that one team's calls touch during the present hour."""

    name: str  # as stored
    settings: TeamSettings
    organization: str | None
    tenant: str  # the organization, or else the team: what one atomic step can cover
    day: str
    groups: tuple[BudgetGroup, ...]
    group_of_book: Mapping[str, BudgetGroup]
    concurrency: tuple[Account, ...]  # none or one; it comes first among a call's accounts
    fixed_accounts: tuple[Account, ...] | None  # where no budget depends on the caller
    needs_price: bool
    needs_names: tuple[tuple[BudgetGroup, Budget], ...]  # the budgets with `unnamed: refuse`

    def of_call(self, caller: Caller, model: str) -> tuple[Account, ...]:
        if self.fixed_accounts is not None:
            return self.fixed_accounts
        members, accounts = members_of(caller, model), list(self.concurrency)
        for group in self.groups:
            if group.each is None:
                accounts.append(group.account)
            elif members[group.each] or not group.exempts_unnamed:
                accounts.append(group.account_of(members[group.each]))
        return tuple(accounts)


class Accounts:
    """Each team's and organization's accounts under the configuration in force."""

    def __init__(self, config: Config) -> None:
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        self.config = config
        self.zone = ZoneInfo(config.timezone)
        self._organization_of = {
            team: name for name, organization in config.organizations.items() for team in organization.teams
        }
        self._tenants: dict[str, str] = {}
        self._spans: dict[Period, Span] = {}
        self._valid_from = self._valid_until = math.inf
        self._teams: dict[str, TeamAccounts] = {}

    def configured_teams(self) -> list[str]:
        return list(dict.fromkeys([*self.config.teams, *self._organization_of]))

    def tenant_of(self, owner_kind: OwnerKind, owner: str) -> str:
        if owner_kind == "organization":
            return scope_of(owner_kind, owner)
        tenant = self._tenants.get(owner)
        if tenant is None:
            organization = self._organization_of.get(owner)
            tenant = (
                scope_of("team", owner) if organization is None else scope_of("organization", organization)
            )
            if owner in self.config.teams:
                self._tenants[owner] = tenant
        return tenant

    def tenant_of_team(self, team: str) -> str:
        return self.tenant_of("team", team)

    def own_accounts(self, team: str, now: float) -> list[Account]:
        return [group.account_of("") for group in self.groups("team", team, now)]

    def of_team(self, team: str, now: float) -> TeamAccounts:
        self._advance(now)
        accounts = self._teams.get(team)
        if accounts is None:
            # Callers can name teams by header.
            if len(self._teams) >= len(self.config.teams) + _MAX_UNCONFIGURED_TEAMS:
                self._teams.clear()
            accounts = self._teams[team] = self._build(team, now)
        return accounts

    def groups(self, owner_kind: OwnerKind, owner: str, now: float) -> list[BudgetGroup]:
        if owner_kind == "team":
            return [group for group in self.of_team(owner, now).groups if group.owner_kind == "team"]
        self._advance(now)
        return self._group(owner_kind, owner, self.config.organizations[owner].budgets)

    def snapshot(self, now: float) -> "Accounts":
        """A copy that a reload does not change. Until then, the two share the accounts that either builds."""
        self._advance(now)
        return copy.copy(self)

    def _advance(self, now: float) -> None:
        if self._valid_from <= now < self._valid_until:
            return
        self._spans = {period: span_of(period, now, self.zone) for period in get_args(Period)}
        self._valid_from = max(span.starts_at for span in self._spans.values())
        self._valid_until = min(span.ends_at for span in self._spans.values())
        self._teams = {}

    def _build(self, team: str, now: float) -> TeamAccounts:
        settings = self.config.team(team)
        organization = self._organization_of.get(team)
        groups = self._group("team", team, settings.budgets)
        if organization is not None:
            groups += self.groups("organization", organization, now)
        concurrency: tuple[Account, ...] = ()
        if calls := settings.rate_limits.concurrent:
            book = f"{scope_of('team', team)}:all:calls"
            concurrency = (Account(book, "", "calls", calls, NO_LIMIT, 0),)
        varies = any(group.each for group in groups)
        enforced = [
            (group, each) for group in groups for each in group.budgets if each.enforcement != "observe"
        ]
        return TeamAccounts(
            name=stored_name(team),
            settings=settings,
            organization=organization,
            tenant=self.tenant_of("team", team),
            day=self._spans["day"].name,
            groups=tuple(groups),
            group_of_book={group.account.book: group for group in groups},
            concurrency=concurrency,
            fixed_accounts=None if varies else (*concurrency, *(group.account for group in groups)),
            needs_price=any(budget.unit == "usd" for _, budget in enforced),
            needs_names=tuple((group, budget) for group, budget in enforced if budget.unnamed == "refuse"),
        )

    def _group(self, owner_kind: OwnerKind, owner: str, budgets: tuple[Budget, ...]) -> list[BudgetGroup]:
        scope = scope_of(owner_kind, owner)
        books: dict[str, list[Budget]] = {}
        for budget in budgets:
            book = f"{scope}:{budget.each or 'all'}:{budget.unit}:{budget.per}:{self._spans[budget.per].name}"
            books.setdefault(book, []).append(budget)
        return [
            _budget_group(owner_kind, owner, book, sharing, self._spans[sharing[0].per])
            for book, sharing in books.items()
        ]


def _budget_group(
    owner_kind: OwnerKind, owner: str, book: str, budgets: list[Budget], span: Span
) -> BudgetGroup:
    first = budgets[0]
    overridden = {stored_name(member): member for budget in budgets for member in budget.overrides}
    limits = {stored: _tightest(budgets, member) for stored, member in overridden.items()}
    for_unnamed = _applying(budgets, "")
    if len(for_unnamed) < len(budgets):
        limits[""] = _tightest(for_unnamed, "")
    account = Account(book, "", first.unit, *_tightest(budgets, ""), _keep_until(span))
    return BudgetGroup(
        owner_kind, owner, tuple(budgets), span, first.each, account, limits, overridden, not for_unnamed
    )


def _applying(budgets: Iterable[Budget], member: str) -> list[Budget]:
    return [budget for budget in budgets if member or budget.for_unnamed != "exempt"]


def _tightest(budgets: list[Budget], member: str) -> tuple[int, int]:
    """The lowest hard limit and the lowest soft one."""
    hard, soft = (
        min((limit_of(each, member) for each in budgets if each.enforcement == enforcement), default=NO_LIMIT)
        for enforcement in ("hard", "soft")
    )
    return hard, soft


def _keep_until(span: Span) -> int:
    return 0 if math.isinf(span.ends_at) else int(span.ends_at) + 2 * _DAY_SECONDS
