"""What Bedrock and Vertex bill that genai-prices does not list, each fact with its source.

docs/prices.md has the same facts for operators, and the sources' addresses.
"""

import re
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice

from tokenweir.catalog import families
from tokenweir.catalog.generation import Generation
from tokenweir.catalog.hosts import Host
from tokenweir.catalog.names import ModelName
from tokenweir.catalog.rate_card import Factor

GOOGLE_SOURCE = "Google Cloud's pricing page"
_ANTHROPIC_SOURCE = "Anthropic's pricing page"
_AWS_SOURCE = "AWS's price list, by way of LiteLLM's table"

_CLAUDE_REGIONAL = Factor("regional", Decimal("1.1"), _ANTHROPIC_SOURCE)
_GOVCLOUD = Factor("GovCloud", Decimal("1.2"), _AWS_SOURCE)  # on the global price
_BEDROCK_PRIORITY = Factor("priority", Decimal("1.75"), _AWS_SOURCE, ("service_tier", "priority"))
_BEDROCK_FLEX = Factor("flex", Decimal("0.5"), _AWS_SOURCE, ("service_tier", "flex"))
_GEMINI_REGIONAL = Factor("regional", Decimal("1.1"), GOOGLE_SOURCE)
_GEMINI_PRIORITY = Factor("priority", Decimal("1.8"), GOOGLE_SOURCE, ("service_tier", "priority"))
_GEMINI_FLEX = Factor("flex", Decimal("0.5"), GOOGLE_SOURCE, ("service_tier", "flex"))
_GEMINI_OFFPEAK = Factor("offpeak", Decimal("0.5"), GOOGLE_SOURCE, ("service_tier", "offpeak"))

_DEARER_IN_GOVCLOUD = re.compile(r"claude|gpt-oss|amazon\.nova-(?:micro|lite|pro)")
_GEMINI_WITH_ONE_PRICE = re.compile(r"preview|live|tts|transcribe")
_GEMINI_THAT_DRAWS = re.compile(r"image|nano-banana")
_BEDROCK_MAKERS: dict[str | None, str] = {"anthropic": "anthropic", "openai": "openai", "x-ai": "xai"}

# Google bills these at $0.025 for a million characters, and counts about four characters to a token.
_TEXT_EMBEDDING = ModelPrice(input_mtok=Decimal("0.1"))
_GEMINI_2_FLASH = ModelPrice(
    input_mtok=Decimal("0.15"),
    input_audio_mtok=Decimal(1),
    cache_read_mtok=Decimal("0.0375"),
    cache_audio_read_mtok=Decimal("0.25"),
    output_mtok=Decimal("0.6"),
    web_searches_kcount=Decimal(35),
)
_VERTEX_LISTINGS = {
    name: ModelInfo(id=name, match=ClauseEquals(name), prices=prices)
    for name, prices in (
        ("gemini-2.0-flash", _GEMINI_2_FLASH),
        ("text-embedding-004", _TEXT_EMBEDDING),
        ("text-embedding-005", _TEXT_EMBEDDING),
        ("text-multilingual-embedding-002", _TEXT_EMBEDDING),
    )
}

# From the next day the Gemini API serves and bills these as newer models, and their rows follow it.
# genai-prices' notes on the rows say that Vertex is unaffected.
_LAST_SHARED_DAY = datetime(2026, 11, 30, tzinfo=UTC)
_REROUTED_ON_GEMINI_API = ("gemini-2.5-flash", "gemini-2.5-pro")


def bedrock_names(host: Host, name: ModelName) -> tuple[str, ...]:
    """The names under which AWS's list may have this model's price in the host's scope."""
    if name.bedrock_id:
        model_id = name.bedrock_id.model
    elif maker := _BEDROCK_MAKERS.get(families.maker(name.generation)):
        model_id = f"{maker}.{name.base_name}"
    else:
        return name.forms
    if host.scope == "global" or _is_dearer_in_govcloud(host, name):
        return (f"global.{model_id}",)
    # The list has one price for all regions, but not every region's prefix. The Mantle host's ids
    # for gpt-oss have no version.
    return f"us.{model_id}", model_id, f"{model_id}-1:0"


def vertex_listing(name: ModelName) -> ModelInfo | None:
    """Vertex's own row, where Google's list has none or only the Gemini API's."""
    return next((_VERTEX_LISTINGS[form] for form in name.forms if form in _VERTEX_LISTINGS), None)


def as_on_vertex(listing: ModelInfo) -> ModelInfo:
    """A row of Google's list, without the changes that only the Gemini API made."""
    if listing.id not in _REROUTED_ON_GEMINI_API:
        return listing
    return replace(listing, prices=listing.get_prices(_LAST_SHARED_DAY), price_variants=None)


def factors(host: Host, name: ModelName, listed_by: str) -> tuple[Factor, ...]:
    """What this host puts on the rates that the provider `listed_by` has for the model."""
    generation = name.generation
    found: list[Factor] = []
    if _is_dearer_in_govcloud(host, name):
        found.append(_GOVCLOUD)
    elif host.scope == "regional" and listed_by != "aws" and _is_claude_from_4_5(generation):
        found.append(_CLAUDE_REGIONAL)  # AWS's list has it in its regional rows
    if host.is_bedrock and generation.family != "claude":
        found += [_BEDROCK_PRIORITY, _BEDROCK_FLEX]
    # The Gemini API has the same tiers as Vertex, by LiteLLM's table.
    if (
        host.provider in ("google", None)
        and generation.family == "gemini"
        and "embedding" not in generation.variant
    ):
        found += _gemini_factors(host, generation)
    return tuple(found)


def _gemini_factors(host: Host, generation: Generation) -> list[Factor]:
    is_released_3 = generation.is_at_least(3) and not _GEMINI_WITH_ONE_PRICE.search(generation.variant)
    found = [_GEMINI_PRIORITY, _GEMINI_FLEX._replace(covers_cache_reads=is_released_3)]
    if _GEMINI_THAT_DRAWS.search(generation.variant):  # only their table names the off-peak tier
        found.append(_GEMINI_OFFPEAK)
    if is_released_3 and host.scope == "regional":
        found.append(_GEMINI_REGIONAL)
    return found


def _is_claude_from_4_5(generation: Generation) -> bool:
    """A line without a version counts as the newest. Bedrock's `claude-v2` has neither."""
    return generation.family == "claude" and bool(generation.line) and not generation.is_before(4, 5)


def _is_dearer_in_govcloud(host: Host, name: ModelName) -> bool:
    return host.scope == "govcloud" and _DEARER_IN_GOVCLOUD.match(name.base_name) is not None
