"""Who may call, and within which limits."""

import hashlib
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tokenweir.config.problems import suggestion
from tokenweir.config.values import (
    AnyCase,
    Credential,
    Name,
    OneOrCommaSeparated,
    OneOrMany,
    PositiveQuantity,
    Quantity,
    Seconds,
    Section,
    Usd,
)
from tokenweir.tags import MAX_NAME_CHARS, MAX_TAGS, MAX_VALUE_CHARS

Period = Literal["hour", "day", "week", "month", "total"]
Unit = Literal["usd", "tokens"]
Each = Literal["user", "key", "model", "session"]
Unnamed = Literal["share", "exempt", "refuse"]
Overflow = Literal["trim", "reject"]
TrimStrategy = Literal["oldest", "essentials"]
RouteGroup = Literal["images", "audio", "rerank", "batches", "realtime"]

PASS_THROUGH_PRESETS = ("conversations", "stored_responses", "files")

_PERIOD_WORDS = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "lifetime": "total"}
_ROUTE = re.compile(r"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|\*)\s+(/\S*)", re.IGNORECASE)


def _period(word: object) -> object:
    return _PERIOD_WORDS.get(word, word) if isinstance(word, str) else word


def _override(value: object, info: ValidationInfo) -> object:
    """Reads a member's limit as the budget's own is read."""
    return TypeAdapter(Usd if info.data.get("tokens") is None else Quantity).validate_python(value)


class Budget(Section):
    """A limit on the dollars or tokens spent in each period."""

    usd: Usd | None = None
    tokens: Quantity | None = None
    per: Annotated[Period, BeforeValidator(_period), AnyCase]
    enforcement: Annotated[Literal["hard", "soft", "observe"], AnyCase] = "hard"
    each: Annotated[Each, AnyCase] | None = None
    overrides: dict[Name, Annotated[Decimal, BeforeValidator(_override)]] = Field(
        default_factory=dict
    )  # members' own limits
    unnamed: Annotated[Unnamed, AnyCase] | None = None
    name: Name | None = None

    @property
    def unit(self) -> Unit:
        return "tokens" if self.usd is None else "usd"

    @property
    def label(self) -> str:
        """The name in metrics, messages and admin routes."""
        return self.name or f"{self.unit}-per-{self.per}" + (f"-each-{self.each}" if self.each else "")

    @property
    def for_unnamed(self) -> Unnamed:
        """What becomes of a call that names no member."""
        return self.unnamed or ("exempt" if self.each == "session" else "share")

    @field_validator("overrides", "unnamed")
    @classmethod
    def _needs_members(cls, value: object, info: ValidationInfo) -> object:
        if value and info.data.get("each", "invalid") is None:
            raise ValueError("applies to a budget with `each`; add each: user, key, model or session")
        return value

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if (self.usd is None) == (self.tokens is None):
            raise ValueError("a budget has exactly one of usd and tokens; write two budgets to limit both")
        return self


class RateLimits(Section):
    """Limits on how fast a team may call."""

    requests_per_minute: PositiveQuantity | None = None
    tokens_per_minute: PositiveQuantity | None = None
    concurrent: PositiveQuantity | None = None


class TeamKey(Section):
    """A team's key as the proxy keeps it: a name and a hash."""

    name: str  # spend follows the name across rotation
    sha256: SecretStr  # lower-case hex; the key itself is not kept
    reports: bool = False  # it may see the team's users, sessions and single calls


class WrittenKey(Section):
    """A team's key as the file gives it."""

    name: Name | None = None
    key: Credential
    reports: bool = False

    def hashed(self) -> TeamKey:
        key = self.key.get_secret_value()
        if key.lower().startswith("sha256:"):
            digest = key[len("sha256:") :].lower()
            if not re.fullmatch(r"[0-9a-f]{64}", digest):
                raise ValueError("sha256: must be followed by the 64 hex digits of the key's hash")
        elif " " in key or "," in key:
            raise ValueError("a key has no spaces or commas; write several keys as a list")
        else:
            digest = hashlib.sha256(key.encode()).hexdigest()
        # Hashed again, so that a name in a report shows no part of what the proxy compares.
        name = self.name or "key-" + hashlib.sha256(f"name:{digest}".encode()).hexdigest()[:8]
        return TeamKey(name=name, sha256=SecretStr(digest), reports=self.reports)


def _team_key(value: Any) -> TeamKey:
    if isinstance(value, TeamKey):
        return value
    if not isinstance(value, Mapping):
        value = {"key": value}
    elif "sha256" in value and "key" not in value:  # `sha256: HEX` with a space, or a dumped TeamKey
        value = dict(value)
        digest = value.pop("sha256")
        value["key"] = f"sha256:{digest.get_secret_value() if isinstance(digest, SecretStr) else digest}"
    return WrittenKey.model_validate(value).hashed()


def _route(entry: str) -> str:
    if entry.lower() in PASS_THROUGH_PRESETS:
        return entry.lower()
    if route := _ROUTE.fullmatch(entry):
        return f"{route[1].upper()} {route[2]}"
    raise ValueError(
        f'expected a method and a path, such as "GET /v1/responses/*", or one of '
        f"{', '.join(PASS_THROUGH_PRESETS)}{suggestion(entry, PASS_THROUGH_PRESETS)}"
    )


def _model_pattern(name: str) -> str:
    if " " in name or "," in name:
        raise ValueError("a model's name has no spaces or commas; write several as a list")
    return "*" if name.lower() == "all" else name


def _route_groups(words: tuple[str, ...]) -> tuple[str, ...]:
    groups = get_args(RouteGroup)
    for word in words:
        if word not in (*groups, "all"):
            raise ValueError(f"expected all, or some of {', '.join(groups)}{suggestion(word, groups)}")
    return groups if "all" in words else words


def _label_name(name: str) -> str:
    if len(name) > MAX_NAME_CHARS or "," in name or "=" in name:
        raise ValueError(f"a label's name has up to {MAX_NAME_CHARS} characters, and no comma or =")
    return name


_RouteGroups = Annotated[
    tuple[Annotated[str, AnyCase], ...], AfterValidator(_route_groups), OneOrCommaSeparated
]
_Labels = dict[
    Annotated[Name, AfterValidator(_label_name)], Annotated[Name, Field(max_length=MAX_VALUE_CHARS)]
]


class TeamSettings(Section):
    """The settings that a team has, and that `team_defaults` can give to all."""

    mode: Annotated[Literal["enforce", "observe"], AnyCase] = "enforce"
    models: Annotated[tuple[Annotated[Name, AfterValidator(_model_pattern)], ...], OneOrCommaSeparated] = (
        "*",
    )
    overflow: Annotated[Overflow, AnyCase] = "trim"
    trim_strategy: Annotated[TrimStrategy, AnyCase] = "oldest"
    trim_embeddings: bool = True
    pin_turns: Quantity = 0
    cut_texts: bool = True
    lower_output_cap: bool = True
    prompt_cache: Annotated[Literal["as_sent", "auto"], AnyCase] = "as_sent"  # auto adds marks for Claude
    max_input_tokens: PositiveQuantity | None = None
    max_output_tokens: PositiveQuantity | None = None
    # Server-side tools and stored state add input that the request does not show.
    hidden_input: Annotated[Literal["allow", "refuse"], AnyCase] = "allow"
    hidden_input_allowance_tokens: Quantity = 20_000
    budgets: Annotated[tuple[Budget, ...], OneOrMany] = ()
    budget_wait_seconds: Seconds = 10
    rate_limits: RateLimits = RateLimits()
    pass_through: Annotated[tuple[Annotated[str, AfterValidator(_route)], ...], OneOrCommaSeparated] = ()
    allow_routes: _RouteGroups = ()  # each is a `RouteGroup`
    labels: _Labels = Field(default_factory=dict, max_length=MAX_TAGS)  # reported like tags


class Team(TeamSettings):
    """One team's settings and keys."""

    keys: Annotated[tuple[Annotated[TeamKey, BeforeValidator(_team_key)], ...], OneOrMany] = ()

    def with_defaults(self, defaults: TeamSettings) -> Self:
        """Fill in what the team leaves out. Rate limits and labels merge; a list replaces the default's."""
        inherited = {
            name: getattr(defaults, name) for name in defaults.model_fields_set - self.model_fields_set
        }
        if "rate_limits" in defaults.model_fields_set & self.model_fields_set:
            own = self.rate_limits.model_dump(exclude_unset=True)
            inherited["rate_limits"] = defaults.rate_limits.model_copy(update=own)
        if self.labels and defaults.labels:
            inherited["labels"] = defaults.labels | self.labels
        return self.model_copy(update=inherited) if inherited else self


class Organization(Section):
    """Teams that share budgets."""

    teams: Annotated[tuple[Name, ...], OneOrCommaSeparated] = ()
    budgets: Annotated[tuple[Budget, ...], OneOrMany] = ()
