"""Reads a usage object in OpenAI's shape, in the spellings of the hosts that imitate it."""

from typing import Any

from tokenweir.apis.fields import as_list, as_object, as_text, count_at, count_in, price_context
from tokenweir.apis.stated_costs import note_stated_cost
from tokenweir.prompt import Json
from tokenweir.usage import Usage

# Each table has the places of one figure, within the usage or within its details of the input.
_Places = tuple[tuple[str, ...], ...]
_CACHE_READS: _Places = (
    ("cache_read_input_tokens",),  # Databricks, LiteLLM; in the details, Perplexity
    ("prompt_cache_hit_tokens",),  # DeepSeek
    ("num_cached_tokens",),  # Mistral
    ("prompt_token_details", "cached_tokens"),  # Mistral
    ("cached_tokens",),  # Moonshot, Together
    ("cached_prompt_text_tokens",),  # xAI
)
_CACHE_WRITES: _Places = (
    ("cache_creation_input_tokens",),  # Databricks, LiteLLM; in the details, Qwen and Perplexity
    ("cache_creation_tokens",),  # LiteLLM, in the details
)
_CACHE_WRITES_1H: _Places = (
    ("cache_creation", "ephemeral_1h_input_tokens"),  # Claude's own, passed on
    ("cache_creation_token_details", "ephemeral_1h_input_tokens"),  # LiteLLM, in the details
)
_WEB_SEARCHES: _Places = (
    ("server_tool_use_details", "web_search_requests"),  # OpenRouter
    ("server_tool_use", "web_search_requests"),  # OpenRouter, LiteLLM
    ("server_side_tool_usage_details", "web_search_calls"),  # xAI
    ("num_search_queries",),  # Perplexity
    ("tool_calls_details", "search_web", "invocation"),  # Perplexity
)
_HOSTS_OWN_NAMES = frozenset(
    place[0] for table in (_CACHE_READS, _CACHE_WRITES, _CACHE_WRITES_1H, _WEB_SEARCHES) for place in table
) | {"reasoning_tokens", "citation_tokens"}
_HOSTS_OWN_DETAILS = _HOSTS_OWN_NAMES - {"cached_tokens"}


def read_usage(raw: Any, document: Json) -> Usage | None:
    """Reads chat's or Responses' spelling. None if it is absent, all zero or of an unknown shape."""
    if type(raw) is not dict:
        return None
    prompt, completion = ("prompt", "completion") if "input_tokens" not in raw else ("input", "output")
    output_tokens, total_tokens = count_in(raw, f"{completion}_tokens"), count_in(raw, "total_tokens")
    inputs = as_object(raw.get(f"{prompt}_tokens_details"))
    outputs = as_object(raw.get(f"{completion}_tokens_details"))
    # Some embedding hosts give only a total.
    input_tokens = count_in(raw, f"{prompt}_tokens") or max(0, total_tokens - output_tokens)
    usage = Usage(
        cache_read_tokens=count_in(inputs, "cached_tokens"),
        cache_write_tokens=count_in(inputs, "cache_write_tokens"),
        output_tokens=output_tokens,
        input_audio_tokens=count_in(inputs, "audio_tokens"),
        input_image_tokens=count_in(inputs, "image_tokens"),
        reasoning_tokens=count_in(outputs, "reasoning_tokens"),
        output_audio_tokens=count_in(outputs, "audio_tokens"),
        output_image_tokens=count_in(outputs, "image_tokens"),
        price_context=price_context(document, "service_tier"),
    )
    if usage.cache_write_tokens:
        usage.cache_write_12h_tokens = count_at(inputs, "cache_write_tokens_details", "ttl_12h_tokens")
    if not (_HOSTS_OWN_NAMES.isdisjoint(raw) and _HOSTS_OWN_DETAILS.isdisjoint(inputs)):
        _read_hosts_own_figures(usage, raw, inputs)
        if _leaves_out_cache(raw, prompt, usage):
            input_tokens = count_in(raw, f"{prompt}_tokens") + usage.input_tokens
    usage.cache_read_tokens = min(usage.cache_read_tokens, input_tokens)
    usage.cache_write_tokens = min(usage.cache_write_tokens, input_tokens - usage.cache_read_tokens)
    usage.uncached_input_tokens = input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    # Gemini and Grok show their reasoning only in the total.
    usage.output_tokens = max(usage.output_tokens, total_tokens - input_tokens - usage.citation_tokens)
    note_stated_cost(usage, raw)
    if "usage_breakdown" in document:
        usage.delegated = _models_of_a_system(as_object(document["usage_breakdown"]))
        usage.is_of_system = True
    return usage if input_tokens or usage.stated_nano_usd is not None else None


def _read_hosts_own_figures(usage: Usage, raw: Json, inputs: Json) -> None:
    def first(places: _Places) -> int:
        counts = (count_at(holder, *place) for place in places for holder in (raw, inputs))
        return next(filter(None, counts), 0)

    usage.cache_read_tokens = usage.cache_read_tokens or first(_CACHE_READS)
    usage.cache_write_tokens = usage.cache_write_tokens or first(_CACHE_WRITES)
    usage.cache_write_1h_tokens = first(_CACHE_WRITES_1H)
    usage.web_searches = first(_WEB_SEARCHES)
    usage.reasoning_tokens = usage.reasoning_tokens or count_in(raw, "reasoning_tokens")
    if "citation_tokens" in raw:  # Perplexity bills both on top of the completion
        usage.citation_tokens = count_in(raw, "citation_tokens")
        usage.output_tokens += count_in(raw, "reasoning_tokens")


def _leaves_out_cache(raw: Json, prompt: str, usage: Usage) -> bool:
    """Whether a host that passes on Claude's names also counts as Claude does: cached tokens apart."""
    if not (raw.get("cache_read_input_tokens") or raw.get("cache_creation_input_tokens")):
        return False
    prompt_tokens = count_in(raw, f"{prompt}_tokens")
    return (
        usage.input_tokens > prompt_tokens
        or count_in(raw, "total_tokens") == prompt_tokens + usage.total_tokens
    )


def _models_of_a_system(breakdown: Json) -> tuple[tuple[str, Usage], ...]:
    """Groq's compound systems are billed as the models that they ran."""
    return tuple(
        (as_text(each.get("model")), used)
        for each in map(as_object, as_list(breakdown.get("models")))
        if (used := read_usage(each.get("usage"), {}))
    )
