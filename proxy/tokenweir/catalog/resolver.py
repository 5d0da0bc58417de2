"""Builds a `Model` from its sources: the configuration first, then its server, then the published lists."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from importlib.resources import files
from typing import Any

from genai_prices.types import Provider

from tokenweir.catalog import families
from tokenweir.catalog.cache_ratios import with_usual_cache_rates
from tokenweir.catalog.entries import Entries, Entry, first_set, is_glob
from tokenweir.catalog.generation import Generation
from tokenweir.catalog.hosts import Host, Placement
from tokenweir.catalog.model import Learned, Model, Prices
from tokenweir.catalog.names import ModelName, parse_name, undated
from tokenweir.catalog.own_prices import token_schedule, unit_schedule
from tokenweir.catalog.price_lists import ListedPrices, PriceLists
from tokenweir.config import PriceList

Facts = dict[str, tuple[Any, str]]  # a field of `Model` -> its value and where that came from

_LIMITS = ("context_window", "max_input_tokens", "max_output_tokens")
_CONFIGURABLE = ("tokenizer", "margin_percent", "reasoning", *_LIMITS)
# Replies use these for later models: Azure's for every GPT-4 Turbo, and OpenAI's for `davinci-002`.
_SHORTENED_NAMES = ("gpt-4", "babbage", "davinci")
_FROM_NAME = "the model's family"


@dataclass(frozen=True, slots=True)
class PublishedLimits:
    """One model's limits on one host."""

    name: str
    host: str
    context_window: int | None = None
    max_input_tokens: int | None = None
    max_output_tokens: int | None = None
    reasoning: bool = False


class Snapshot:
    """The limits that ship in `limits.json`, which `scripts/update_limits.py` writes. See NOTICE."""

    def __init__(self) -> None:
        data = json.loads(files(__package__).joinpath("limits.json").read_bytes(), parse_float=Decimal)
        self.limits = {
            (host, name): PublishedLimits(name, host, **figures)
            for host, models in data["limits"].items()
            for name, figures in models.items()
        }
        # genai-prices knows only the older fine-tunes, and they cost more than their base models.
        self.fine_tune_prices = {
            name: PriceList.model_validate(prices) for name, prices in data["fine_tune_prices"].items()
        }

    def find(self, hosts: Iterable[str], forms: tuple[str, ...]) -> PublishedLimits | None:
        keys = ((host, form) for host in hosts for form in forms)
        return next((self.limits[key] for key in keys if key in self.limits), None)


class ModelResolver:
    """Looks a name up in every source. It is slow and keeps no names; `Catalog` caches its answers."""

    def __init__(
        self, entries: Entries, unknown_model: PriceList | None = None, refreshed: Sequence[Provider] = ()
    ) -> None:
        self._unknown_model = unknown_model
        self._entries = entries
        self.snapshot = Snapshot()
        self._price_lists = PriceLists(self.snapshot.fine_tune_prices, refreshed)

    def resolve(self, name: str, placement: Placement, learned: Learned) -> Model:
        entries, parsed = self._entries.of_target(name, placement.position, learned.base_model)
        generation, sent = parsed.generation, parse_name(placement.name)
        bases = [parse_name(base) for entry in entries if (base := entry.settings.base_model)]
        host = placement.host.serving([sent, *bases])
        published = self.snapshot.find(host.providers(generation), parsed.base_forms)
        listed = self._listed(host, sent, parsed)

        facts = _family_facts(generation)
        if learned.context_window is not None:
            facts["context_window"] = learned.context_window, f"reported by upstream {placement.upstream}"
        elif published:
            facts |= _published_facts(published)
        facts |= self._price_facts(host, parsed, listed)
        configured = _configured_facts(entries, parsed, host, listed)
        facts |= configured
        matching = self._entries.matching(parse_name(name))
        label = matching[0].key if matching else _catalogue_name(parsed, published, listed)
        return Model(
            name=name,
            label=label,
            ledger_name=(parsed.base_name or label) if label == "other" or is_glob(label) else label,
            resolved_name=parsed.forms[0],
            base_name=parsed.base_name,
            cap_must_fit_window=families.cap_must_fit_window(generation),
            binds_thinking=families.binds_thinking(generation),
            price_is_configured="prices" in configured,
            upstream=placement.upstream,
            provider=host.provider,
            scope=host.scope,
            sources={field: source for field, (_, source) in facts.items()},
            **{field: value for field, (value, _) in facts.items()},
        )

    def prices_of_reply(self, resolved_name: str, reply_name: str, host: Host) -> Prices | None:
        """The prices of the model that a reply names, unless that name says less than the request's.

        It is the provider's own name, so no `base_model` applies to it.
        """
        requested = parse_name(resolved_name)
        replied = parse_name(reply_name)
        if replied.forms[0] in requested.forms + requested.base_forms:
            return None
        if requested.fine_tuned and not replied.fine_tuned:
            return None
        untagged = replied.base_name.partition(":")[0]
        if untagged in _SHORTENED_NAMES and requested.base_name.startswith(f"{untagged}-"):
            return None
        listed = self._price_lists.find(host, replied)
        if own := first_set(self._entries.matching(replied), "usd_per_million_tokens"):
            return token_schedule(own[0], "configured", replied, host, listed.schedule if listed else None)
        if host.is_bedrock and _is_same_claude(requested.generation, replied.generation):
            return None  # the id that was sent finds AWS's own row, which the maker's name may not
        return listed.schedule if listed and listed.is_by_token else None

    def _price_facts(self, host: Host, parsed: ModelName, listed: ListedPrices | None) -> Facts:
        facts: Facts = {}
        if listed and listed.is_by_unit:
            facts["unit_prices"] = listed.schedule, listed.source
        if listed and listed.is_by_token:
            facts["prices"] = listed.schedule, listed.source
        if self._unknown_model and not listed:
            prices = with_usual_cache_rates(self._unknown_model, parsed.generation, host.provider)
            facts["prices"] = (
                token_schedule(prices, "assumed", parsed, host),
                "configuration: prices.unknown_model",
            )
        return facts

    def _listed(self, host: Host, sent: ModelName, base: ModelName) -> ListedPrices | None:
        """Bedrock bills the id that it is sent, whatever `base_model` says."""
        by_id = self._price_lists.find(host, sent) if host.is_bedrock and sent.bedrock_id else None
        return by_id or self._price_lists.find(host, base)


def _is_same_claude(one: Generation, other: Generation) -> bool:
    return one.family == other.family == "claude" and (one.line, one.version) == (other.line, other.version)


def _family_facts(generation: Generation) -> Facts:
    values = {"tokenizer": families.tokenizer(generation), "reasoning": families.reasons(generation)}
    return {field: (value, _FROM_NAME) for field, value in values.items() if value}


def _published_facts(published: PublishedLimits) -> Facts:
    source = f"snapshot: {published.host}, {published.name}"
    return {
        field: (value, source) for field in (*_LIMITS, "reasoning") if (value := getattr(published, field))
    }


def _configured_facts(
    entries: list[Entry], parsed: ModelName, host: Host, listed: ListedPrices | None
) -> Facts:
    facts: Facts = {}
    for field in _CONFIGURABLE:
        if found := first_set(entries, field):
            facts[field] = found[0], f"configuration: models.{found[1]}"
    if found := first_set(entries, "usd_per_million_tokens"):
        schedule = token_schedule(found[0], "configured", parsed, host, listed.schedule if listed else None)
        facts["prices"] = schedule, f"configuration: models.{found[1]}"
    if found := first_set(entries, "usd_per_unit"):
        facts["unit_prices"] = unit_schedule(found[0], parsed), f"configuration: models.{found[1]}"
    return facts


def _catalogue_name(parsed: ModelName, published: PublishedLimits | None, listed: ListedPrices | None) -> str:
    """A name from a finite list, never the caller's own text."""
    if published:
        return ("ft:" if parsed.fine_tuned else "") + undated(published.name)
    return listed.name.removesuffix("-latest") if listed else "other"
