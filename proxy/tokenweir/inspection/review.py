"""Warnings about a configuration that is valid, but may not do what its author expects."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import NamedTuple, get_args
from urllib.parse import urlsplit

from tokenweir.apis import APIS
from tokenweir.apis.routes import find_route
from tokenweir.budgets.amounts import WorstCase
from tokenweir.catalog.advice import price_advice
from tokenweir.catalog.entries import is_glob
from tokenweir.catalog.model import Model, Surcharges
from tokenweir.config import Budget, Config, TeamSettings, Vendor
from tokenweir.config.addresses import is_protected_url
from tokenweir.config.teams import RouteGroup
from tokenweir.inspection.price_review import price_warnings
from tokenweir.money import format_usd, to_nano_usd
from tokenweir.planning.output_cap import Room
from tokenweir.planning.targets import Router
from tokenweir.store.decision import SHARES

_ENOUGH_FOR_ONE_USER = 5
# They stand in for a glob. Claude is not among them because its callers must set a cap.
_COMMON_MODELS: tuple[tuple[str, Vendor], ...] = (
    ("gpt-4o", "openai"),
    ("gpt-5", "openai"),
    ("gemini-2.5-pro", "gemini"),
)
_GROUP_SAMPLES = (
    ("POST", "/v1/images/generations"),
    ("POST", "/v1/images/edits"),
    ("POST", "/v1/audio/speech"),
    ("POST", "/v1/audio/transcriptions"),
    ("POST", "/v1/rerank"),
    ("POST", "/v2/rerank"),
    ("POST", "/v1/batches"),
    ("POST", "/v1/messages/batches"),
    ("GET", "/v1/realtime"),
)


class _Warning(NamedTuple):
    field: str
    text: str


def review(config: Config, router: Router, at: datetime) -> list[str]:
    """Each warning begins with the field that it is about. Teams that share one are counted, not listed."""
    fields: dict[str, list[str]] = {}
    for field, text in (
        *_upstreams(config, router),
        *_aliases(config, router),
        *_targets(config, router),
        *(_Warning(*found) for found in price_warnings(config, router)),
        *_teams(config, router, at),
        *_sign_in(config),
        *_webhooks(config),
        *_history(config),
    ):
        fields.setdefault(text, []).append(field)
    return [
        f"{first}{f' (and {len(others)} more)' if others else ''}: {text}"
        for text, (first, *others) in fields.items()
    ]


def _history(config: Config) -> Iterator[_Warning]:
    history = config.history
    if history.enabled and not history.url and config.store.url.get_secret_value().startswith("redis"):
        text = "each replica keeps its own history, so its answers are partial. Name a PostgreSQL database."
        yield _Warning("history.url", text)
    if history.is_postgres and "max_bytes" in history.model_fields_set:
        yield _Warning("history.max_bytes", "it bounds SQLite alone. In PostgreSQL, keep_days sets the size.")


def _upstreams(config: Config, router: Router) -> Iterator[_Warning]:
    for name, upstream in config.upstreams.items():
        provider = router.catalog.provider(name)
        if config.teams and provider and not upstream.holds_credential:
            yield _Warning(
                f"upstreams.{name}",
                "has no api_key, so a caller must send its own provider key, with its team key in "
                "x-tokenweir-key. To let the team key be enough, list the upstream with an api_key.",
            )
        if (place := upstream.region or upstream.location) and upstream.place_in_host not in (None, place):
            text = f"is {place}, but base_url is the host of {upstream.place_in_host}. Make the two agree."
            yield _Warning(f"upstreams.{name}.{'region' if upstream.region else 'location'}", text)
        path = urlsplit(upstream.base_url).path
        if upstream.api == "openai" and not path and provider not in ("azure", "deepseek", "perplexity"):
            yield _Warning(f"upstreams.{name}.base_url", "for this API it usually ends in /v1.")
        if upstream.api != "openai" and path.endswith(("/v1", "/v1beta")):
            yield _Warning(
                f"upstreams.{name}.base_url", "for this API it has no version; each request adds one."
            )


def _sign_in(config: Config) -> Iterator[_Warning]:
    for name, team in config.teams.items() if config.identity.jwt else ():
        if not team.keys and any(budget.each == "key" for budget in team.budgets):
            text = "all who sign in count as one key. To give each a budget of their own, write each: user."
            yield _Warning(f"teams.{name}.budgets", text)


def _webhooks(config: Config) -> Iterator[_Warning]:
    has_budgets = any(team.budgets for team in (config.team_defaults, *config.teams.values())) or any(
        organization.budgets for organization in config.organizations.values()
    )
    for index, webhook in enumerate(config.notify):
        url, field = webhook.url.get_secret_value(), f"notify[{index}]"
        if urlsplit(url).hostname == "hooks.slack.com" and webhook.format != "slack":
            yield _Warning(field, "is Slack's, which takes only its own format. Add format: slack.")
        if not is_protected_url(url):
            yield _Warning(f"{field}.url", "is plain http, so the network sees the address and each warning.")
        if not has_budgets:
            yield _Warning(field, "will hear nothing, since no team or organization has a budget.")


def _aliases(config: Config, router: Router) -> Iterator[_Warning]:
    for key, settings in config.models.items():
        if settings.base_model and not router.catalog.model(settings.base_model, settings.upstream).sources:
            yield _Warning(f"models.{key}.base_model", _unknown_base(settings.base_model))


def _targets(config: Config, router: Router) -> Iterator[_Warning]:
    for key, settings in config.models.items():
        for index, target in enumerate(settings.targets):
            field, upstream = f"models.{key}.targets[{index}]", config.upstreams[target.upstream]
            if (
                len(settings.targets) > 1
                and router.catalog.provider(target.upstream)
                and not upstream.holds_credential
            ):
                text = "has no api_key, and a caller's own key goes to none of several targets."
                yield _Warning(field, f"{target.upstream} {text}")
            if target.base_model and not router.catalog.model(target.base_model, target.upstream).sources:
                yield _Warning(f"{field}.base_model", _unknown_base(target.base_model))


def _unknown_base(name: str) -> str:
    return f"nothing is known of {name}, so nothing is inherited. Check its spelling."


def _teams(config: Config, router: Router, at: datetime) -> Iterator[_Warning]:
    shared = {team: each.budgets for each in config.organizations.values() for team in each.teams}
    teams: dict[str, tuple[TeamSettings, tuple[Budget, ...]]]
    teams = {f"teams.{name}": (team, shared.get(name, ())) for name, team in config.teams.items()}
    if not teams:
        of_organizations = tuple(budget for each in config.organizations.values() for budget in each.budgets)
        teams = {"team_defaults": (config.team_defaults, of_organizations)}
    usable: dict[tuple[str, ...], list[Model]] = {}
    for field, (team, inherited) in teams.items():
        yield from (_Warning(f"{field}.pass_through", text) for text in _unchecked_groups(team))
        if team.prompt_cache == "auto" and team.mode == "observe":
            yield _Warning(
                f"{field}.prompt_cache", "adds no marks in observe mode, which changes no request."
            )
        yield from (_Warning(f"{field}.allow_routes", text) for text in _keyless_batches(team, config))
        budgets = [budget for budget in team.budgets + inherited if budget.enforcement != "observe"]
        if team.mode == "enforce" and budgets:
            if team.models not in usable:
                usable[team.models] = _usable_models(team.models, config, router)
            texts = [
                *_only_sessions(budgets),
                *_misnamed_models(budgets, router),
                *_unpriced(budgets, usable[team.models]),
                *_crowded(team, budgets, usable[team.models], at),
            ]
            yield from (_Warning(field, text) for text in dict.fromkeys(texts))


def _usable_models(allowed: Sequence[str], config: Config, router: Router) -> list[Model]:
    """The models that the file names and the team may use, and some common ones."""
    named = [name for name in allowed if not is_glob(name)]
    # A glob with no upstream of its own mostly adjusts models that the catalogue knows.
    configured = [
        key
        for key, settings in config.models.items()
        if not is_glob(key) or settings.upstream or settings.targets
    ]
    common = [name for name, vendor in _COMMON_MODELS if router.default_upstream(vendor)]
    return [
        model
        for name in dict.fromkeys([*named, *configured, *common])
        if any(fnmatchcase(name.lower(), pattern.lower()) for pattern in allowed)
        for model in router.usual_models(name)
    ]


def _unchecked_groups(team: TeamSettings) -> Iterator[str]:
    routes = (find_route(method, path) for method, path in _GROUP_SAMPLES) if team.pass_through else ()
    for route in routes:
        if route.group in team.allow_routes and not route.is_allowed_for(team):
            yield (
                f"lists {route.method} {route.path}, so no budget refuses it, although allow_routes has "
                f"{route.group}. To have it held and checked, take it out of pass_through."
            )


def _keyless_batches(team: TeamSettings, config: Config) -> Iterator[str]:
    """`all` says nothing of batches in particular, so it draws no warning."""
    is_wanted = "batches" in team.allow_routes and set(team.allow_routes) != set(get_args(RouteGroup))
    if is_wanted and not any(upstream.holds_credential for upstream in config.upstreams.values()):
        yield "batches need a provider key that the proxy holds, and no upstream has one. Set an api_key."


def _only_sessions(budgets: Sequence[Budget]) -> Iterator[str]:
    if all(budget.each == "session" for budget in budgets):
        yield (
            "has no budget but for each session, and callers choose their session ids, so nothing limits its "
            "spend. Add a budget for the whole team."
        )


def _misnamed_models(budgets: Sequence[Budget], router: Router) -> Iterator[str]:
    for budget in budgets:
        for name in budget.overrides if budget.each == "model" else ():
            members = [model.ledger_name for model in router.usual_models(name)]
            if members and name not in members:
                yield f"{budget.label} counts {name} as {members[0]}. Write that name in its overrides."


def _unpriced(budgets: Sequence[Budget], models: Sequence[Model]) -> Iterator[str]:
    if any(budget.unit == "usd" for budget in budgets):
        for model in models:
            if not (model.prices or model.unit_prices) and not (is_glob(model.name) and model.provider):
                yield (
                    f"{model.name} has no price, so a dollar budget refuses it (model_not_priced). "
                    f"{price_advice(model.name)} Write {{input: 0}} if it is free."
                )


def _crowded(
    team: TeamSettings, budgets: Sequence[Budget], models: Sequence[Model], at: datetime
) -> Iterator[str]:
    for budget in budgets:
        if budget.enforcement != "hard" or not (budget.usd or budget.tokens):
            continue
        limit = budget.tokens or to_nano_usd(budget.usd or Decimal(0))
        holds = [(_largest_hold(team, budget, model, at), model.name) for model in models]
        hold, name = max(holds, default=(0, ""))
        if hold * (_ENOUGH_FOR_ONE_USER if budget.each in ("user", "session") else SHARES) <= limit:
            continue
        amount = f"{hold:,} tokens" if budget.tokens else f"${format_usd(hold)}"
        outcome = (
            f"Such calls get a lower cap, and about {SHARES} can run at once"
            if team.lower_output_cap
            else f"It admits {limit // hold} such calls at once"
        )
        remedies = (
            "max_output_tokens" if team.lower_output_cap else "max_output_tokens, lower_output_cap: true"
        )
        yield (
            f"an uncapped call to {name} can take {amount}, which is a lot for the hard budget "
            f"'{budget.label}'. {outcome}. To avoid that, set {remedies}, enforcement: soft, "
            "a longer budget_wait_seconds or a larger limit."
        )


def _largest_hold(team: TeamSettings, budget: Budget, model: Model, at: datetime) -> int:
    """What the output of a call that sets no cap can take from the budget, in its unit."""
    api = APIS["openai_chat"]
    cap = Room(api, api.read({}), model, team).output_cap(input_tokens=0)
    if not (cap.tokens or cap.largest_tokens):  # it may well be a model with no output
        return 0
    if budget.unit == "tokens":
        return cap.held_tokens
    rates = model.prices.highest_rates(0, Surcharges(), at) if model.prices else None
    return WorstCase.of(rates, 0).nano_usd(cap.held_tokens) if rates else 0
