"""Finds a model in the providers' price lists.

It reads the data of genai-prices directly, whose own look-ups cache every name without bound.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from genai_prices.data import providers
from genai_prices.types import ModelInfo, Provider

from tokenweir.catalog import cloud_prices, families, host_factors, missing_rows
from tokenweir.catalog.generation import Generation
from tokenweir.catalog.hosts import Host
from tokenweir.catalog.names import ModelName, parse_name
from tokenweir.catalog.own_prices import token_listing
from tokenweir.catalog.rate_card import UNIT_KEYS, Factor
from tokenweir.catalog.schedule import PriceSchedule, price_sets
from tokenweir.config import PriceList

_LEAST_AUDIO_SECONDS = {"groq": 10}  # billed for a shorter recording, as genai-prices has it
_OPENAI_MEDIA = re.compile(r"(?:chat)?gpt-(?:image|realtime|audio|live|transcribe)|whisper-1$|tts-1")


class ListedPrices(NamedTuple):
    """A model's row in a price list."""

    name: str
    source: str
    schedule: PriceSchedule

    @property
    def is_by_token(self) -> bool:
        return _is_priced_by_the_token(self.schedule.listing)

    @property
    def is_by_unit(self) -> bool:
        return _is_priced_by_the_unit(self.schedule.listing)


def provider_of(base_url: str) -> str | None:
    """The genai-prices id of the provider at this address, if it is a known one."""
    return next((each.id for each in providers if re.match(each.api_pattern, base_url.lower())), None)


class PriceLists:
    """The price lists of all providers, and the rows that they lack."""

    def __init__(self, fine_tune_prices: Mapping[str, PriceList], refreshed: Sequence[Provider] = ()) -> None:
        # The lists that ship with the package still price a model that the refreshed ones leave out.
        self._editions = [(list(refreshed), "refreshed genai-prices"), (providers, "genai-prices")]
        self._fine_tune_prices = fine_tune_prices
        # By row, host and factors, of which there are only so many.
        self._listed: dict[tuple[str, int, Host, tuple[Factor, ...]], ListedPrices] = {}

    def find(self, host: Host, parsed: ModelName) -> ListedPrices | None:
        """The model's row in the host's own list, else in its maker's, at the rates that this host bills."""
        if parsed.hides_model:
            return None
        if host.is_vertex and (listing := cloud_prices.vertex_listing(parsed)):
            return _own_row(listing, cloud_prices.GOOGLE_SOURCE, host_factors.discount_factors(host))
        if host.provider == "openrouter" and parsed.forms[0].endswith(":free"):
            return _own_row(missing_rows.FREE, "OpenRouter's free variants", ())
        sellers = _sellers(host, parsed)
        for edition, source in self._editions:
            by_id = {provider.id: provider for provider in edition}
            for provider in (by_id[seller] for seller in sellers if seller in by_id):
                if listing := _row_in(provider, edition, host, parsed):
                    return self._compiled(provider, listing, host, parsed, f"{source}: {provider.id}")
        if listing := missing_rows.listing(sellers, parsed):
            return _own_row(listing, missing_rows.SOURCE, host_factors.factors(host, parsed, sellers[-1]))
        if parsed.fine_tuned:
            known = (form for form in parsed.base_forms if form in self._fine_tune_prices)
            return next((self._fine_tune(form, host) for form in known), None)
        return None

    def _compiled(
        self, provider: Provider, listing: ModelInfo, host: Host, parsed: ModelName, source: str
    ) -> ListedPrices:
        factors = host_factors.factors(host, parsed, provider.id)
        key = (provider.id, id(listing), host, factors)
        if key not in self._listed:
            generation = parse_name(listing.id).generation
            row = cloud_prices.as_on_vertex(listing) if host.is_vertex else listing
            if not _sells_variants(host, provider, listing, generation):
                row = replace(row, price_variants=None)
            schedule = PriceSchedule(
                missing_rows.with_search_fees(row, generation),
                caches_automatically=families.caches_automatically(generation),
                factors=factors,
                least_audio_seconds=_LEAST_AUDIO_SECONDS.get(provider.id, 0),
            )
            self._listed[key] = ListedPrices(listing.id, f"{source}, {listing.id}", schedule)
        return self._listed[key]

    def _fine_tune(self, base_name: str, host: Host) -> ListedPrices:
        name, base = f"ft:{base_name}", parse_name(base_name)
        listing = token_listing(self._fine_tune_prices[base_name], base)
        schedule = PriceSchedule(listing, factors=host_factors.factors(host, base, "openai"))
        return ListedPrices(name, f"snapshot: openai, {name}", schedule)


def _own_row(listing: ModelInfo, source: str, factors: tuple[Factor, ...]) -> ListedPrices:
    return ListedPrices(listing.id, source, PriceSchedule(listing, factors=factors))


def _row_in(provider: Provider, edition: list[Provider], host: Host, name: ModelName) -> ModelInfo | None:
    forms = (*name.forms, f"ft:{name.base_name}") if name.fine_tuned else name.forms
    for form in cloud_prices.bedrock_names(host, name) if provider.id == "aws" else forms:
        listing = provider.find_model(form, all_providers=edition)
        if listing and (_is_priced_by_the_token(listing) or _is_priced_by_the_unit(listing)):
            return listing
    return None


def _sells_variants(host: Host, provider: Provider, listing: ModelInfo, generation: Generation) -> bool:
    """A reseller takes a maker's standard prices, but not its service tiers. Azure does have OpenAI's."""
    if host.provider == "azure" and generation.family == "openai":
        return True
    return (provider.id == "aws" or not host.is_bedrock) and any(listing is row for row in provider.models)


def _sellers(host: Host, name: ModelName) -> list[str]:
    """Whose lists apply. The names of OpenAI's media models tell no generation, and so no maker."""
    sellers = host.providers(name.generation)
    return [*sellers, "openai"] if _OPENAI_MEDIA.match(name.base_name) else sellers


def _priced_keys(listing: ModelInfo) -> set[str]:
    return {key for each in price_sets(listing) for key, price in vars(each).items() if price is not None}


def _is_priced_by_the_token(listing: ModelInfo) -> bool:
    """A model that is billed by the hour or the page must not look free. One with no prices is free."""
    keys = _priced_keys(listing)
    return not keys or any(key.endswith("_mtok") or key == "requests_kcount" for key in keys)


def _is_priced_by_the_unit(listing: ModelInfo) -> bool:
    return any(map(_priced_keys(listing).intersection, UNIT_KEYS.values()))
