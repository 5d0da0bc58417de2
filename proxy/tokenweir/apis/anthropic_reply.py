"""Usage in Anthropic's replies and streams."""

from typing import Any

from tokenweir.apis.fields import as_list, as_object, as_text, count_at, count_in, price_context
from tokenweir.apis.reply import Reply
from tokenweir.apis.stated_costs import note_stated_cost
from tokenweir.jsoncodec import compact
from tokenweir.prompt import Json
from tokenweir.usage import Usage

# A refusal before any output is free in these categories, or in none. From Anthropic's page "Refusals and
# fallback pricing". A category that is new to us is taken to be billed.
_UNBILLED_CATEGORIES = ("cyber", "cryptanalysis", "general_harms", "")
_OPENING_OUTPUT_TOKENS = 1  # what a reply reports before it has written anything
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_ANSWERING = ("message", "fallback_message")


class MessagesReply(Reply):
    """Reads a reply of the Messages API."""

    def __init__(self) -> None:
        super().__init__()
        self.is_unbilled = False
        self._totals: Json = {}
        self._has_content = False
        self._declined: dict[str, str] = {}  # the category of each model that handed over to a fallback

    def read(self, document: Json) -> None:
        kind = document.get("type")
        if kind == "content_block_delta":
            return
        if kind == "error":
            self.error = document
        self.has_other_output |= kind == "content_block_stop"
        message = as_object(document.get("message")) if kind == "message_start" else document
        delta = as_object(document.get("delta"))
        self.model = as_text(message.get("model")) or self.model
        if container := message.get("container") or delta.get("container"):
            self.container_id = as_text(as_object(container).get("id")) or None
        for block in as_list(message.get("content") or document.get("content_block")):
            self._note_block(as_object(block))
        if totals := as_object(message.get("usage")):
            self._take_totals(totals, delta or message)
            self.usage_is_final = kind != "message_start"

    def end(self) -> None:
        """A stream that ends before `message_delta` has not reported its output, however it ends."""

    def output_text(self, document: Json) -> str:
        if type(delta := document.get("delta")) is dict:
            return as_text(delta.get("text") or delta.get("thinking") or delta.get("partial_json"))
        return "".join(
            compact(block["input"])
            if "input" in block
            else as_text(block.get("text") or block.get("thinking"))
            for block in map(as_object, as_list(document.get("content")))
        )

    def _note_block(self, block: Json) -> None:
        if block.get("type") == "fallback":
            self._declined[as_text(as_object(block.get("from")).get("model"))] = _category(
                block.get("trigger")
            )
        self._has_content = block.get("type") != "fallback"  # of the model that is answering now

    def _take_totals(self, totals: Json, ending: Json) -> None:
        """These are running totals, and a later one replaces an earlier one where it is given.

        Some hosts write 0 for a figure that they do not repeat, so input that is all zero is not given.
        """
        gives_input = any(map(totals.get, _INPUT_COUNTS))
        self._totals |= {
            name: value
            for name, value in totals.items()
            if value or (value is not None and (name == "cost" or (gives_input and name in _INPUT_COUNTS)))
        }
        is_free_refusal = (
            ending.get("stop_reason") == "refusal"
            and not self._has_content
            and _is_free(count_in(totals, "output_tokens"), _category(ending.get("stop_details")))
        )
        usage = _read_usage(self._totals, self._declined, is_free_refusal)
        self.is_unbilled = is_free_refusal and not usage.input_tokens
        self.usage = usage if usage.input_tokens or self.is_unbilled else None


def _category(details: Any) -> str:
    return as_text(as_object(details).get("category"))


def _is_free(output_tokens: int, category: str) -> bool:
    return output_tokens <= _OPENING_OUTPUT_TOKENS and category in _UNBILLED_CATEGORIES


def _read_usage(totals: Json, declined: dict[str, str], is_free_refusal: bool) -> Usage:
    if iterations := [as_object(iteration) for iteration in as_list(totals.get("iterations"))]:
        usage = _usage_of_iterations(iterations, totals, declined, is_free_refusal)
    else:
        usage = _sum_tokens([] if is_free_refusal else [totals])
    usage.reasoning_tokens = count_at(totals, "output_tokens_details", "thinking_tokens")
    usage.web_searches = count_at(totals, "server_tool_use", "web_search_requests")
    usage.price_context = price_context(totals, "service_tier", "speed", "inference_geo")
    note_stated_cost(usage, totals)
    return usage


def _usage_of_iterations(
    iterations: list[Json], totals: Json, declined: dict[str, str], is_free_refusal: bool
) -> Usage:
    """The top-level totals leave out compaction, advisors and declined attempts; the iterations have all."""
    attempts = [each for each in iterations if each.get("type") in _ANSWERING]
    has_fallback = any(each["type"] == "fallback_message" for each in attempts)
    free = attempts[-1:] if is_free_refusal else []
    if has_fallback:
        free += [
            each
            for each in attempts[:-1]
            if _is_free(count_in(each, "output_tokens"), declined.get(as_text(each.get("model")), ""))
        ]
    billed = [each for each in iterations if not any(each is attempt for attempt in free)]
    usage = _sum_tokens(billed)
    if not is_free_refusal:
        usage = max(usage, _sum_tokens([totals]), key=lambda usage: usage.total_tokens)
    for each in billed:
        is_attempt = each.get("type") in _ANSWERING
        if (model := as_text(each.get("model"))) and (has_fallback or not is_attempt):
            share = _sum_tokens([each])
            # An advisor runs in the same place as the request, but never in fast mode.
            share.price_context = price_context(totals, "inference_geo", *["speed"] * is_attempt)
            usage.delegated += ((model, share),)
    return usage


def _sum_tokens(calls: list[Json]) -> Usage:
    usage = Usage()
    for call in calls:
        written = count_in(call, "cache_creation_input_tokens")
        usage.uncached_input_tokens += count_in(call, "input_tokens")
        usage.cache_read_tokens += count_in(call, "cache_read_input_tokens")
        usage.cache_write_tokens += written
        usage.cache_write_1h_tokens += min(
            count_at(call, "cache_creation", "ephemeral_1h_input_tokens"), written
        )
        usage.output_tokens += count_in(call, "output_tokens")
    return usage
