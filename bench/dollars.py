"""Holds a replayed call's charge against the cost that its provider states, or that genai-prices calculates.

Nothing here uses the proxy's code. A charge that differs from genai-prices has a reason only if the rules in
`_REASONS`, applied to genai-prices' own calculation, give that very charge.
"""

import base64
import json
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import genai_prices
from genai_prices.data import providers

STATED = "equal to the stated cost"
CALCULATED = "equal to genai-prices"
UNPRICED = "unpriced, and unknown to genai-prices"
AGREEMENTS = (STATED, CALCULATED, UNPRICED)
WRONG = "wrong"

_ROUNDING_NANO_USD = 2
_FLAVORS = {
    "openai_chat": ("openai", "chat"),
    "openai_completions": ("openai", "chat"),
    "openai_responses": ("openai", "responses"),
    "openai_embeddings": ("openai", "embeddings"),
    "anthropic_messages": ("anthropic", "default"),
    "gemini_generate": ("google", "default"),
}


class Verdict(NamedTuple):
    kind: str  # one of the four above, or the reasons for a difference
    charged_usd: Decimal
    reference_usd: Decimal


@dataclass(frozen=True)
class Bill:
    """The arguments of one calculation by genai-prices, and what is added to its result."""

    provider: str | None
    model: str
    counts: dict
    context: dict
    at: datetime
    factor: Decimal = Decimal(1)
    extra_usd: Decimal | None = None
    others: tuple = ()  # the bills of other models that worked on the call

    @cached_property
    def usd(self):
        """None if genai-prices knows none of the models, or refuses the counts."""
        amounts = [self._own_usd(), self.extra_usd, *(other.usd for other in self.others)]
        known = [usd for usd in amounts if usd is not None]
        return sum(known) if known else None

    def _own_usd(self):
        try:
            price = genai_prices.calc_price(
                genai_prices.Usage(**self.counts),
                self.model,
                provider_id=self.provider,
                genai_request_timestamp=self.at,
                price_context=self.context,
            )
        except (LookupError, ValueError):
            return None
        return price.total_price * self.factor

    def with_others(self, used):
        """`used` has the name, input tokens and output tokens of each."""
        others = (
            Bill(self.provider, name, {"input_tokens": tokens_in, "output_tokens": tokens_out}, {}, self.at)
            for name, tokens_in, tokens_out in used
        )
        return replace(self, others=tuple(others))

    def counting(self, **counts):
        return replace(self, counts=self.counts | counts)


def provider_of(record):
    """The genai-prices id of the recording's host."""
    if record["host"].endswith(".azure.com"):
        return "azure"
    if record["host"].startswith("bedrock-") or record["api"].startswith("bedrock"):
        return "aws"
    url = f"https://{record['host']}{record['path']}"
    return next((each.id for each in providers if re.match(each.api_pattern, url)), None)


def states_cost(record):
    return (
        '"cost' in record.get("response_body", "")
        and _stated_usd(whole_reply(record).get("usage") or {}) is not None
    )


def judge(record, metered):
    """The verdict on the charge of a recording that reports its usage or its cost."""
    charged_usd, reply = Decimal(metered.spend.cost_nano_usd) / 10**9, whole_reply(record)

    def matches(usd):
        return (
            usd is not None
            and metered.spend.is_priced
            and abs(usd - charged_usd) * 10**9 <= _ROUNDING_NANO_USD
        )

    if (stated_usd := _stated_usd(reply.get("usage") or {})) is not None:
        return Verdict(STATED if matches(stated_usd) else WRONG, charged_usd, stated_usd)
    bill = _bill_for(record, reply, datetime.fromtimestamp(metered.started_at, UTC))
    listed_usd = bill.usd
    if matches(listed_usd):
        return Verdict(CALCULATED, charged_usd, listed_usd)
    reasons = []
    for reason in _REASONS:
        if (corrected := reason(bill, record, reply)) and corrected.usd != bill.usd:
            bill = corrected
            reasons.append(reason.__doc__)
    if bill.usd is None and not metered.spend.is_priced:
        return Verdict(UNPRICED, charged_usd, Decimal(0))
    return Verdict("; ".join(reasons) if matches(bill.usd) else WRONG, charged_usd, listed_usd or Decimal(0))


def whole_reply(record):
    """A plain reply, or a stream's events folded into one, as its SDK would."""
    reply = {}
    for document in _documents(record):
        for part in (document.get("x_groq"), document.get("response") or document.get("message") or document):
            for name, value in (part if isinstance(part, dict) else {}).items():
                if name == "usage" and value:
                    reply[name] = reply.get(name, {}) | {
                        key: each for key, each in value.items() if each is not None
                    }
                elif name == "candidates":
                    reply[name] = reply.get(name, []) + value
                elif value:
                    reply[name] = value
    return reply


def _documents(record):
    if encoded := record.get("response_body_base64"):  # AWS's frames, or not JSON at all
        chunks = re.findall(rb'"bytes": ?"([^"]+)"', base64.b64decode(encoded))
        return [json.loads(base64.b64decode(chunk)) for chunk in chunks]
    body = record["response_body"].strip()
    if body[:1] in "[{":
        document = json.loads(body, parse_float=Decimal)
        return document if isinstance(document, list) else [document]
    decoder = json.JSONDecoder(parse_float=Decimal)
    return [decoder.raw_decode(body, found.end())[0] for found in re.finditer(r"(?m)^data: ?(?=\{)", body)]


def _stated_usd(usage):
    if "cost_in_usd_ticks" in usage:
        return Decimal(usage["cost_in_usd_ticks"]) / 10**10
    if isinstance(cost := usage.get("cost"), dict):
        return Decimal(cost["total_cost"])
    if cost is not None and usage.get("is_byok"):
        return Decimal(cost + usage["cost_details"]["upstream_inference_cost"])
    return None if cost is None else Decimal(cost)


def _bill_for(record, reply, at):
    usage = reply.get("usage") or reply.get("usageMetadata") or {}
    tier = reply.get("service_tier") or usage.get("service_tier") or usage.get("serviceTier")
    context = {
        name: value for name, value in (("service_tier", tier), ("speed", usage.get("speed"))) if value
    }
    is_own_format = record["api"] in _FLAVORS
    model = (is_own_format and (reply.get("model") or reply.get("modelVersion"))) or record["model"]
    counts = (is_own_format and _extracted_counts(record["api"], reply)) or _recorded_counts(record["usage"])
    return Bill(provider_of(record), model.removeprefix("models/"), counts, context, at)


def _extracted_counts(api, reply):
    """None where genai-prices' extractor raises: on a missing field, or on enums that are sent as numbers."""
    maker, flavor = _FLAVORS[api]
    extractor = next(each for each in providers if each.id == maker)
    try:
        _, usage = extractor.extract_usage({"model": ""} | reply, api_flavor=flavor)
    except (ValueError, AttributeError):
        return None
    return {name: count for name, count in vars(usage).items() if not name.startswith("_")}


def _recorded_counts(billed):
    """The recording's own figures, for a reply that genai-prices cannot read, such as Bedrock's frames."""
    return {
        "input_tokens": billed["input_tokens"],
        "cache_read_tokens": billed["cached_read_tokens"],
        "cache_write_tokens": billed["cache_write_tokens"],
        "output_tokens": billed["output_tokens"],
    }


# Each reason corrects a bill for one thing, or returns nothing. Its docstring is its name in the report.


def _clamped_cache(bill, record, reply):
    """more cached tokens than prompt tokens are reported"""
    cached = min(bill.counts.get("cache_read_tokens", 0), bill.counts["input_tokens"])
    return bill.counting(cache_read_tokens=cached)


def _requested_model(bill, record, reply):
    """the list knows the model by the requested name, and not by the reply's"""
    return bill.usd is None and replace(bill, model=record["model"])


def _bedrock_version(bill, record, reply):
    """AWS lists the model under its id with a version"""
    return bill.provider == "aws" and bill.usd is None and replace(bill, model=f"{bill.model}-1:0")


def _makers_price(bill, record, reply):
    """AWS's list lacks this Claude, so Anthropic's applies"""
    is_missing = bill.usd is None and record["model"].startswith("anthropic.")
    name = record["model"].removeprefix("anthropic.").partition(":")[0]
    return is_missing and replace(bill, provider="anthropic", model=name)


def _vertex_embeddings(bill, record, reply):
    """the list lacks Vertex's text embeddings, at $0.10 a million tokens"""
    is_missing = bill.usd is None and record["model"].startswith("text-embedding-00")
    return is_missing and replace(bill, extra_usd=Decimal("0.1") * bill.counts["input_tokens"] / 10**6)


def _hosted_searches(bill, record, reply):
    """OpenAI's web and file searches, which are outside its usage"""
    items = reply.get("output", ()) if record["api"] == "openai_responses" else ()
    return (
        bill.counting(
            web_searches=sum(
                item["type"] == "web_search_call" and item["action"]["type"] == "search" for item in items
            ),
            storage_searches=sum(item["type"] == "file_search_call" for item in items),
        )
        if items
        else None
    )


def _dear_search(bill, record, reply):
    """OpenAI's preview search costs $25 a thousand with a model that does not reason"""
    if "search-preview" in bill.model:
        return replace(bill, extra_usd=Decimal("0.025"))
    is_preview = any(tool["type"].startswith("web_search_preview") for tool in reply.get("tools", ()))
    if is_preview and bill.model.startswith("gpt-4"):
        return replace(
            bill.counting(web_searches=0), extra_usd=Decimal("0.025") * bill.counts["web_searches"]
        )
    return None


def _grounding(bill, record, reply):
    """Gemini's searches, which are outside its usage"""
    groundings = [candidate.get("groundingMetadata") or {} for candidate in reply.get("candidates", ())]
    queries = {query for each in groundings for query in each.get("webSearchQueries", ()) if query}
    return queries and bill.counting(web_searches=1 if bill.model.startswith("gemini-2") else len(queries))


def _flex(bill, record, reply):
    """Vertex's flex tier is half price"""
    is_flex = reply.get("usageMetadata", {}).get("trafficType") == "ON_DEMAND_FLEX"
    return is_flex and replace(bill, factor=Decimal("0.5"))


def _mistral_cache(bill, record, reply):
    """cached tokens that Mistral reports under its own name"""
    cached = reply.get("usage", {}).get("num_cached_tokens")
    return cached and bill.counting(cache_read_tokens=cached)


def _reasoning_in_total(bill, record, reply):
    """reasoning that shows only in the total"""
    usage = reply.get("usage", {})
    is_hidden = record["api"] == "openai_chat" and "total_tokens" in usage
    return is_hidden and bill.counting(output_tokens=usage["total_tokens"] - usage["prompt_tokens"])


def _advisors(bill, record, reply):
    """Claude's advisor, which is outside the totals and has its own prices"""
    iterations = reply.get("usage", {}).get("iterations") or ()
    used = [
        (each["model"], each["input_tokens"], each["output_tokens"])
        for each in iterations
        if each["type"] == "advisor_message"
    ]
    return used and bill.with_others(used)


def _compound(bill, record, reply):
    """Groq's compound system is billed as the models that it ran"""
    models = (reply.get("usage_breakdown") or {}).get("models") or ()
    used = [
        (each["model"], each["usage"]["prompt_tokens"], each["usage"]["completion_tokens"]) for each in models
    ]
    return used and bill.with_others(used)


_REASONS = (
    _clamped_cache,
    _requested_model,
    _bedrock_version,
    _makers_price,
    _vertex_embeddings,
    _hosted_searches,
    _dear_search,
    _grounding,
    _flex,
    _mistral_cache,
    _reasoning_in_total,
    _advisors,
    _compound,
)
