"""The rows and fees that genai-prices lacks, outside the clouds. A row in its own list always comes first.

All are from LiteLLM's table (see NOTICE).
"""

import re
from dataclasses import replace
from decimal import Decimal

from genai_prices.types import ClauseRegex, ModelInfo, ModelPrice, PriceVariant

from tokenweir.catalog.generation import Generation
from tokenweir.catalog.names import ModelName
from tokenweir.catalog.schedule import price_sets
from tokenweir.usage import MAPS_SEARCH, PREVIEW_SEARCH

SOURCE = "LiteLLM's table"
# The list has only some of these, and the rest must not be taken for the paid model of the same name.
FREE = ModelInfo(id="free", match=ClauseRegex(":free$"), prices=ModelPrice())

_GPT_IMAGE_2 = ModelPrice(
    input_mtok=Decimal(5),
    cache_read_mtok=Decimal("1.25"),
    input_image_mtok=Decimal(8),
    cache_image_read_mtok=Decimal(2),
    output_mtok=Decimal(30),
)
# By provider: a row's name, the names that it covers, and its prices.
_ROWS = {
    "openai": [("gpt-image-2.6", r"gpt-image-2\.6-(?:sunburst|flare)", _GPT_IMAGE_2)],
    "cohere": [
        ("rerank-v3", r"rerank-(?:english-|multilingual-)?v3\.[05]", ModelPrice(searches_kcount=Decimal(2))),
        ("rerank-v4.0-fast", r"rerank-v4\.0-fast", ModelPrice(searches_kcount=Decimal(2))),
        ("rerank-v4.0-pro", r"rerank-v4\.0-pro", ModelPrice(searches_kcount=Decimal("2.5"))),
    ],
}
_LISTINGS = {
    provider: [
        ModelInfo(id=name, match=ClauseRegex(f"^{pattern}$"), prices=prices) for name, pattern, prices in rows
    ]
    for provider, rows in _ROWS.items()
}

_DEAR_SEARCH = ModelPrice(web_searches_kcount=Decimal(25))
_PREVIEW_WITHOUT_REASONING = PriceVariant(dict([PREVIEW_SEARCH]), _DEAR_SEARCH)
_MAPS_BEFORE_GEMINI_3 = PriceVariant(dict([MAPS_SEARCH]), _DEAR_SEARCH)
# These search once on every call, and their usage does not say so.
_SEARCHES_ALWAYS = {r"gpt-4o(?:-mini)?-search-preview": Decimal(25), r"gpt-5-search-api": Decimal(10)}


def listing(providers: list[str], name: ModelName) -> ModelInfo | None:
    rows = (row for provider in providers for row in _LISTINGS.get(provider, ()))
    return next((row for row in rows if any(map(row.is_match, name.forms))), None)


def with_search_fees(row: ModelInfo, generation: Generation) -> ModelInfo:
    """The row, with the fees of the kinds of search that it does not tell apart."""
    for pattern, fee in _SEARCHES_ALWAYS.items():
        if re.match(pattern, row.id) and isinstance(row.prices, ModelPrice):
            return replace(row, prices=ModelPrice(**{"requests_kcount": fee} | vars(row.prices)))
    if not price_sets(row)[-1].web_searches_kcount:  # it cannot search
        return row
    variant = None
    if generation.family == "openai" and generation.line.startswith("gpt") and generation.is_before(5):
        variant = _PREVIEW_WITHOUT_REASONING
    elif generation.family == "gemini" and generation.is_before(3):
        variant = _MAPS_BEFORE_GEMINI_3
    return replace(row, price_variants=[*(row.price_variants or ()), variant]) if variant else row
