"""Rerank: Cohere's API, which Voyage, Jina, OpenRouter, vLLM and Bedrock's models follow."""

import math
from typing import Any

from tokenweir.apis.fields import as_list, as_object, as_text, count_in
from tokenweir.apis.media.base import CountText, Expected, MediaApi, MediaReply, Used, read_tokens, with_units
from tokenweir.catalog.model import Model
from tokenweir.jsoncodec import compact
from tokenweir.prompt import Json
from tokenweir.usage import Usage

# Cohere bills a search for each hundred documents, and counts a long one once for each 500 tokens.
_DOCUMENTS_PER_SEARCH = 100
_TOKENS_PER_DOCUMENT = 500
_MOST_TOKEN_RATIO = 1.5  # of a reranker's own count to ours
_MOST_FRAMING_TOKENS = 32  # around each pair of query and document


class RerankReply(MediaReply):
    """Reads the searches or the tokens that a ranking reports."""

    def __init__(self) -> None:
        super().__init__()
        self._searches = 0

    def read_result(self, document: Json) -> None:
        raw = as_object(document.get("usage") or as_object(document.get("meta")).get("billed_units"))
        self.usage, self._searches = read_tokens(raw), count_in(raw, "search_units")

    def measure(self, expected: Expected, model: Model, is_complete: bool) -> Used:
        likely, most = expected
        searches = self._searches or (likely.searches if likely.searches == most.searches else 0)
        return Used(
            with_units(self.usage, Usage(searches=searches)),
            with_units(self.usage or likely, Usage(searches=searches or likely.searches)),
            bool(self.usage or self._searches),
        )


class Rerank(MediaApi):
    """Requests to `/v1/rerank` and `/v2/rerank`."""

    name = "rerank"
    reply = RerankReply
    conversation_field = "documents"

    def expect(self, fields: Json, model: Model, count_text: CountText) -> Expected:
        query_tokens = count_text(_text_of(fields.get("query")))
        pairs = [query_tokens + count_text(_text_of(each)) for each in as_list(fields.get("documents"))]
        most_pairs = [math.ceil(tokens * _MOST_TOKEN_RATIO) + _MOST_FRAMING_TOKENS for tokens in pairs]
        return Expected(_ranked(pairs), _ranked(most_pairs))


class BedrockRerank(Rerank):
    """The same body on Bedrock's `invoke`, whose reply reports nothing."""

    vendor = "bedrock"


def _text_of(document: Any) -> str:
    return as_text(document) if type(document) is str else compact(document)


def _ranked(pair_tokens: list[int]) -> Usage:
    documents = sum(max(1, math.ceil(tokens / _TOKENS_PER_DOCUMENT)) for tokens in pair_tokens)
    return Usage(sum(pair_tokens), searches=max(1, math.ceil(documents / _DOCUMENTS_PER_SEARCH)))
