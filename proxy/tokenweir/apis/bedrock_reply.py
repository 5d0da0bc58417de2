"""Usage in Bedrock's replies and streams."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import structs

from tokenweir.apis.anthropic_reply import MessagesReply
from tokenweir.apis.fields import as_count, as_list, as_object, as_text, count_in, tier_context
from tokenweir.apis.reply import Reply
from tokenweir.jsoncodec import compact
from tokenweir.prompt import Json
from tokenweir.usage import Usage

TIER_HEADER = "x-amzn-bedrock-service-tier"
_METRICS = "amazon-bedrock-invocationMetrics"
# Bedrock's own counts for `invoke`: our name, the header of a plain reply, the member of a stream's metrics.
_INVOKE_COUNTS = (
    ("uncached_input_tokens", "x-amzn-bedrock-input-token-count", "inputTokenCount"),
    ("cache_read_tokens", "x-amzn-bedrock-cache-read-input-token-count", "cacheReadInputTokenCount"),
    ("cache_write_tokens", "x-amzn-bedrock-cache-write-input-token-count", "cacheWriteInputTokenCount"),
    ("output_tokens", "x-amzn-bedrock-output-token-count", "outputTokenCount"),
)
_OUTPUT_NAMES = frozenset({"text", "outputText", "completion", "generation", "content", "reasoning"})
_OUTPUT_DEPTH = 6


class ConverseReply(Reply):
    """Reads a reply of Converse. In a stream, only the last event has the usage."""

    streams_aws_frames = True

    def __init__(self) -> None:
        super().__init__()
        self._tier = ""

    def read_headers(self, headers: Mapping[str, str]) -> None:
        self._tier = headers.get(TIER_HEADER, "")

    def read(self, document: Json) -> None:
        if "error" in document:
            self.error = document
        self.has_other_output |= "start" in document or "stopReason" in document
        if "inputTokens" not in (totals := as_object(document.get("usage"))):
            return
        written_tokens = count_in(totals, "cacheWriteInputTokens")
        writes = map(as_object, as_list(totals.get("cacheDetails")))
        written_1h_tokens = sum(count_in(each, "inputTokens") for each in writes if each.get("ttl") == "1h")
        self.usage = Usage(
            uncached_input_tokens=count_in(totals, "inputTokens"),
            cache_read_tokens=count_in(totals, "cacheReadInputTokens"),
            cache_write_tokens=written_tokens,
            output_tokens=count_in(totals, "outputTokens"),
            cache_write_1h_tokens=min(written_1h_tokens, written_tokens),
            price_context=tier_context(
                as_text(as_object(document.get("serviceTier")).get("type")) or self._tier
            ),
        )
        self.usage_is_final = True
        # A prompt router is billed as the model that it chose.
        router = as_object(as_object(document.get("trace")).get("promptRouter"))
        self.model = as_text(router.get("invokedModelId")) or None

    def output_text(self, document: Json) -> str:
        message = as_object(as_object(document.get("output")).get("message"))
        blocks = as_list(document.get("delta") or message.get("content"))
        return "".join(map(_block_text, map(as_object, blocks)))


class InvokeReply(Reply):
    """Reads a reply of `invoke` in any maker's format, by the counts that Bedrock adds to it."""

    streams_aws_frames = True

    def __init__(self) -> None:
        super().__init__()
        self._tier = ""
        self._counts: dict[str, Any] = {}

    def read_headers(self, headers: Mapping[str, str]) -> None:
        self._tier = headers.get(TIER_HEADER, "")
        self._take_counts({name: headers.get(header) for name, header, _ in _INVOKE_COUNTS})

    def read(self, document: Json) -> None:
        if document.get("type") == "error":
            self.error = document
        metrics = as_object(document.get(_METRICS))
        self._take_counts(
            {name: metrics.get(member) for name, _, member in _INVOKE_COUNTS} if metrics else {}
        )

    def output_text(self, document: Json) -> str:
        return "".join(_output_strings(document, _OUTPUT_DEPTH))

    def _take_counts(self, given: Json) -> None:
        """Bedrock's counts are the bill. They replace any that the maker's own body has given."""
        self._counts |= {
            name: count for name, value in given.items() if (count := as_count(value)) is not None
        }
        if "uncached_input_tokens" in self._counts:
            self.usage, self.usage_is_final = structs.replace(self.usage or Usage(), **self._counts), True
        if self.usage:
            self.usage.cache_write_1h_tokens = min(
                self.usage.cache_write_1h_tokens, self.usage.cache_write_tokens
            )
            self.usage.price_context = tier_context(self._tier) or self.usage.price_context


class ClaudeInvokeReply(InvokeReply, MessagesReply):
    """Reads Claude's reply to `invoke`, whose own usage also tells how long each cache write lasts."""

    def read(self, document: Json) -> None:
        MessagesReply.read(self, document)
        InvokeReply.read(self, document)
        if self.is_unbilled:  # Bedrock counts a refusal's tokens all the same
            self.usage = Usage()

    def output_text(self, document: Json) -> str:
        return MessagesReply.output_text(self, document)


def _block_text(block: Json) -> str:
    """The text in a content block of Converse, or in a delta of one."""
    if (arguments := as_object(block.get("toolUse")).get("input")) is not None:
        return as_text(arguments) or compact(arguments)
    reasoning = as_object(block.get("reasoningContent"))
    return as_text(block.get("text") or as_object(reasoning.get("reasoningText", reasoning)).get("text"))


def _output_strings(value: Any, depth: int) -> Iterator[str]:
    """The strings under the names that makers give to generated text."""
    if depth and type(value) is dict:
        for name, member in value.items():
            if type(member) is str and name in _OUTPUT_NAMES:
                yield member
            elif name not in ("prompt", "texts") and not name.startswith("amazon-bedrock"):
                yield from _output_strings(member, depth - 1)
    elif depth and type(value) is list and value and type(value[0]) is dict:
        for element in value:
            yield from _output_strings(element, depth - 1)
