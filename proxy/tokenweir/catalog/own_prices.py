"""Prices that are written out in the configuration, and the makers' usual ratios for those left out."""

from decimal import Decimal

from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice

from tokenweir.catalog import families, host_factors
from tokenweir.catalog.hosts import Host
from tokenweir.catalog.model import Basis
from tokenweir.catalog.names import ModelName
from tokenweir.catalog.schedule import PriceSchedule, price_sets
from tokenweir.config import PriceList
from tokenweir.config.models import UnitPriceList


def token_listing(prices: PriceList, name: ModelName, **fees: Decimal) -> ModelInfo:
    """A row with no tiers or dates."""
    flat = ModelPrice(
        input_mtok=prices.input,
        output_mtok=prices.input if prices.output is None else prices.output,
        cache_read_mtok=prices.cache_read,
        cache_write_mtok=prices.cache_write,
        cache_write_1h_mtok=prices.cache_write_1h,
        cache_write_12h_mtok=prices.cache_write_12h,
        **fees,
    )
    return ModelInfo(id=name.base_name, match=ClauseEquals(name.base_name), prices=flat)


def token_schedule(
    prices: PriceList, basis: Basis, name: ModelName, host: Host, listed: PriceSchedule | None = None
) -> PriceSchedule:
    """The operator's token prices. Searches cost what `listed` says, less the host's discount."""
    latest = vars(price_sets(listed.listing)[-1]) if listed else {}
    fees = {
        key: fee * host.share_of_list
        for key in ("web_searches_kcount", "storage_searches_kcount")
        if isinstance(fee := latest.get(key), Decimal)
    }
    return PriceSchedule(
        token_listing(prices, name, **fees),
        basis=basis,
        caches_automatically=families.caches_automatically(name.generation),
        factors=host_factors.batch_factors(host, name.generation),
    )


def unit_schedule(prices: UnitPriceList, name: ModelName) -> PriceSchedule:
    flat = ModelPrice(
        images_count=prices.image,
        audio_hours=prices.audio_minute and prices.audio_minute * 60,
        input_mchars=prices.million_characters,
        searches_kcount=prices.search and prices.search * 1000,
    )
    listing = ModelInfo(id=name.base_name, match=ClauseEquals(name.base_name), prices=flat)
    return PriceSchedule(listing, basis="configured")
