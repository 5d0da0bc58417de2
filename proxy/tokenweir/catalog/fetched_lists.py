"""Reads and checks a price list in the format that genai-prices publishes."""

import json
import pickle
import re
from dataclasses import replace
from decimal import Decimal
from typing import Any

from genai_prices.types import ClauseAnd, ClauseOr, ClauseRegex, ModelInfo, TieredPrices, _providers_from_raw
from genai_prices.units import UnitRegistry
from pydantic import ValidationError

from tokenweir.catalog.schedule import price_sets

_HIGHEST_PRICE = 10**9  # as for a configured one


def read_price_lists(body: bytes) -> list[bytes] | str:
    """Each provider's list, pickled apart so that loading one takes little time; or why none can be used."""
    try:
        document = json.loads(body, parse_float=Decimal)
        units = document.get("units") if isinstance(document, dict) else None
        listed = document.get("providers") if isinstance(document, dict) else document
        providers = _providers_from_raw(listed, UnitRegistry(units) if units else None)
        rows = [row for provider in providers for row in provider.models]
        if not rows:
            return "it lists no models"
        for row in rows:
            _check_prices(row)
            _check_patterns(row.match)
    except ValidationError as error:
        first = error.errors()[0]
        return f"{first['msg']}, at {'.'.join(map(str, first['loc'])) or 'its top'}"
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, re.error) as error:
        return f"it is not a list of prices ({error})"
    return [pickle.dumps(replace(provider, extractors=None)) for provider in providers]


def _check_prices(row: ModelInfo) -> None:
    if not price_sets(row):
        raise ValueError(f"{row.id} has no prices")
    for prices in [*price_sets(row), *(variant.prices for variant in row.price_variants or ())]:
        for key, price in vars(prices).items():
            is_tiered = isinstance(price, TieredPrices)
            amounts = [price.base, *(tier.price for tier in price.tiers)] if is_tiered else [price or 0]
            if not all(0 <= amount <= _HIGHEST_PRICE for amount in amounts):
                raise ValueError(f"{key} of {row.id} is negative or too large")


def _check_patterns(clause: Any) -> None:
    """genai-prices compiles a pattern only when a call's model is matched against it."""
    if isinstance(clause, ClauseRegex):
        re.compile(clause.regex)
    elif isinstance(clause, ClauseOr | ClauseAnd):
        for each in clause.or_ if isinstance(clause, ClauseOr) else clause.and_:
            _check_patterns(each)
