"""How long a refresh of the price list keeps the event loop from its calls: python -m bench.price_refresh

The list is as large as the installed one. It is compared with parsing the same list on the loop.
"""

import asyncio
import dataclasses
import gc
import json
import time

from genai_prices.data import providers
from genai_prices.types import ModelPrice

from tests.support.provider import Provider, reply
from tokenweir.catalog import Catalog
from tokenweir.catalog.fetched_lists import read_price_lists
from tokenweir.config import Config
from tokenweir.server.price_refresh import PriceRefresh


def published(value):
    """A part of genai-prices' data, as its JSON has it."""
    if dataclasses.is_dataclass(value) or isinstance(value, ModelPrice):
        members = vars(value).items()
        return {name.rstrip("_"): each for name, each in members if each is not None and name != "extractors"}
    return str(value)


async def longest_turn_seconds(is_done):
    """In CPU time, which other programs on the machine do not add to."""
    longest = 0
    while not is_done():
        before = time.thread_time()
        await asyncio.sleep(0.0001)
        longest = max(longest, time.thread_time() - before)
    return longest


async def main():
    body, publisher = json.dumps(providers, default=published).encode(), await Provider().start()
    publisher.default = reply(body)
    config = Config.model_validate({"prices": {"refresh": "1h", "url": publisher.url}})
    catalog, refresh = Catalog(config), PriceRefresh()
    gc.freeze()  # as `serve` does once it has started
    refresh.configure(config.prices, catalog)
    longest = await longest_turn_seconds(lambda: any(sample.value for sample in refresh.samples()))
    await refresh.close()
    await publisher.stop()
    assert catalog.model("gpt-5").sources["prices"].startswith("refreshed")

    before = time.thread_time()
    read_price_lists(body)
    inline = time.thread_time() - before
    models = sum(len(provider.models) for provider in providers)
    print(f"{models} models in {len(body) / 1e6:.1f} MB")
    print(
        f"Longest turn of the loop: {longest * 1000:.0f} ms, against {inline * 1000:.0f} ms to parse it there"
    )


if __name__ == "__main__":
    asyncio.run(main())
