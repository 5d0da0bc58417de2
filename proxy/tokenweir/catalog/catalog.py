"""The catalogue: from a requested name to a `Model`, and from its usage to a cost."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import structs

from tokenweir.catalog.costs import Cost, cost_of, sum_of
from tokenweir.catalog.entries import Entries, Entry, routing_entry
from tokenweir.catalog.families import maker
from tokenweir.catalog.hosts import Host, Placement, Scope, host_of
from tokenweir.catalog.model import Learned, Model, Prices
from tokenweir.catalog.names import LONGEST_NAME, normalize, parse_name, undated
from tokenweir.catalog.unasked_tiers import UnaskedTiers
from tokenweir.config import Config
from tokenweir.token_costs import TokenCosts
from tokenweir.usage import BATCH, Usage

if TYPE_CHECKING:
    from genai_prices.types import Provider

_CACHED_NAMES = 4096
_VAGUE_NAMES = ("gpt-4", "gpt-35-turbo")  # Azure gives each to several models with different windows


class Catalog:
    """Answers the look-ups that every request makes, and caches them in bounded memory."""

    def __init__(self, config: Config) -> None:
        # Importing the price lists takes most of a second, which only a catalogue's user should pay.
        from tokenweir.catalog.price_lists import provider_of

        self._config = config
        self._entries = Entries(config.models)
        self._hosts = {
            name: host_of(upstream, upstream.provider or upstream.cloud or provider_of(upstream.base_url))
            for name, upstream in config.upstreams.items()
        }
        # By upstream and the model's name there, "*" standing for every model that it serves.
        self.learned: dict[tuple[str | None, str], Learned] = {}
        self.unasked_tiers = UnaskedTiers()
        self.use_price_lists(())

    def use_price_lists(self, refreshed: Sequence["Provider"]) -> None:
        """From now on, prices by these lists before those that ship with the package."""
        from tokenweir.catalog.resolver import ModelResolver

        self._resolver = ModelResolver(self._entries, self._config.prices.unknown_model, refreshed)
        # New caches, since a thread may be about to put an old answer into the old ones.
        cached = lru_cache(maxsize=_CACHED_NAMES)
        self._model = cached(self._resolve)
        self._prices_of_reply = cached(self._find_prices_of_reply)

    def model(self, name: str, upstream: str | None = None, position: int | None = None) -> Model:
        """What is known of `name`, which may be nothing.

        `upstream` defaults to the one that its entry names, and `position` to its first target there.
        """
        if len(name) <= LONGEST_NAME:
            return self._model(name, upstream, position)
        return replace(self._model(_bounded(name), upstream, position), name=name)

    def routing_entry(self, name: str) -> Entry | None:
        """The entry of `models` that says where requests for `name` go."""
        return routing_entry(self._entries.matching(parse_name(name)))

    def provider(self, upstream: str) -> str | None:
        return self._hosts.get(upstream, Host()).provider

    def configured_models(self) -> list[Model]:
        """The model of each entry of `models`, once for each of its targets."""
        return [
            self.model(key, None, position if settings.targets else None)
            for key, settings in self._config.models.items()
            for position in range(len(settings.targets) or 1)
        ]

    def published_names(self) -> list[tuple[str, str]]:
        """The provider and name of each model whose limits ship with the package."""
        return list(self._resolver.snapshot.limits)

    def learn_window(self, upstream: str, model_name: str, context_window: int) -> None:
        """Takes a server's word for its window. The name "*" stands for every model that it serves."""
        key = (upstream, normalize(model_name))
        if context_window > 0:
            self.learn({key: self.learned.get(key, Learned())._replace(context_window=context_window)})

    def learn_deployment(self, upstream: str, deployment: str, reply_model: str) -> None:
        """Takes a reply's word for the model behind a deployment, as long as all replies agree."""
        key = (upstream, normalize(deployment))
        known = self.learned.get(key, Learned())
        if known.base_model not in ("", reply_model) and _tells_model(deployment, reply_model):
            agrees = known.base_model is None or undated(known.base_model) == undated(reply_model)
            self.learn({key: known._replace(base_model=(known.base_model or reply_model) if agrees else "")})

    def learn(self, learned: Mapping[tuple[str | None, str], Learned]) -> None:
        """Adds to `learned`, such as what another catalogue has."""
        if any(self.learned.get(key) != facts for key, facts in learned.items()):
            # A new dictionary, since a thread or a message to a side process may be reading the old one.
            self.learned = dict([*(self.learned | dict(learned)).items()][-_CACHED_NAMES:])
            self._model.cache_clear()

    def cost(self, model: Model, usage: Usage, at: datetime, reply_model: str | None = None) -> Cost:
        """What the provider bills for `usage`, and what that figure rests on."""
        prices = self._prices_billed(model, reply_model)
        if not (usage.delegated or usage.tool_usage) or (usage.is_of_system and model.price_is_configured):
            return cost_of(usage, at, prices, model.unit_prices)
        rest, others = structs.replace(usage), []
        for name, share in usage.delegated:
            if delegate := self._prices_of_delegate(model, name):
                others.append(cost_of(_billed_with(usage, share), at, delegate, None))
                rest.subtract(share)
        for name, used in usage.tool_usage:
            tool = self.model(name, model.upstream)
            others.append(cost_of(_billed_with(usage, used), at, tool.prices, tool.unit_prices))
        return sum_of(cost_of(rest, at, prices, model.unit_prices), others)

    def cost_nano_usd(self, model: Model, usage: Usage, at: datetime, reply_model: str | None = None) -> int:
        """What the provider bills; 0 for a model with no price."""
        return self.cost(model, usage, at, reply_model).nano_usd

    def token_costs(
        self, model: Model, usage: Usage, at: datetime, reply_model: str | None = None
    ) -> TokenCosts | None:
        """What each kind of token adds to `cost`; None where no rates by the token explain it."""
        prices = self._prices_billed(model, reply_model)
        if prices is None or (usage.has_units and model.unit_prices):
            return None
        costs = prices.token_costs(usage, at)
        if usage.stated_nano_usd is None and not usage.delegated:
            return costs
        by_rates = prices.cost_nano_usd(usage, at) or 1
        billed = self.cost_nano_usd(model, structs.replace(usage, tool_usage=()), at, reply_model)
        return TokenCosts(*(cost * billed // by_rates for cost in costs))

    def _prices_billed(self, model: Model, reply_model: str | None) -> Prices | None:
        if reply_model and not model.price_is_configured:
            return self._prices_named(model, reply_model) or model.prices
        return model.prices

    def _prices_of_delegate(self, model: Model, name: str) -> Prices | None:
        if undated(normalize(name)) == undated(model.base_name):
            return model.prices
        return self._prices_named(model, name) or self.model(name, model.upstream).prices

    def _prices_named(self, model: Model, reply_name: str) -> Prices | None:
        return self._prices_of_reply(model.resolved_name, _bounded(reply_name), model.upstream, model.scope)

    def _find_prices_of_reply(
        self, resolved_name: str, reply_name: str, upstream: str | None, scope: Scope | None
    ) -> Prices | None:
        host = self._hosts.get(upstream or "", Host())._replace(scope=scope)
        return self._resolver.prices_of_reply(resolved_name, reply_name, host)

    def _resolve(self, name: str, upstream: str | None, position: int | None) -> Model:
        entry, name_there = self.routing_entry(name), name
        if entry and (targets := entry.settings.targets):
            if position is None:
                position = next((at for at, each in enumerate(targets) if each.upstream == upstream), 0)
            upstream, name_there = targets[position].upstream, entry.name_at(targets[position], name)
        elif entry:
            upstream = upstream or entry.settings.upstream
        placement = Placement(name_there, upstream, position, self._hosts.get(upstream or "", Host()))
        forms = parse_name(name_there).forms
        known = [self.learned.get((upstream, form), Learned()) for form in (*forms, "*")]
        learned = Learned(next(filter(None, (each.context_window for each in known)), None))
        model = self._resolver.resolve(name, placement, learned)
        if not known[0].base_model:
            return model
        # Its spend and its series stay under the names that they had.
        learned = learned._replace(base_model=known[0].base_model)
        taught = self._resolver.resolve(name, placement, learned)
        return replace(taught, label=model.label, ledger_name=model.ledger_name)


def _tells_model(deployment: str, reply_model: str) -> bool:
    """Whether a reply names a known model, and says more than the deployment's own name."""
    replied, own = parse_name(reply_model), parse_name(deployment)
    if "router" in own.base_name or own.fine_tuned or replied.forms[0] in (*own.forms, *_VAGUE_NAMES):
        return False
    return len(reply_model) <= LONGEST_NAME and maker(replied.generation) is not None


def _billed_with(usage: Usage, part: Usage) -> Usage:
    """Another model's part of a batch's item is at batch prices too."""
    if BATCH not in usage.price_context:
        return part
    return structs.replace(part, price_context=(*part.price_context, BATCH))


def _bounded(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else name.strip()[:LONGEST_NAME]
